//! What ANALYZE learned about one column, and how that is stored.

use plimsoll_base::codec::Reader;
use plimsoll_base::{Error, Result};
use plimsoll_memory::Buffer;
use plimsoll_types::{Datum, Value};

/// Shares are of all the table's rows.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ColumnStatistics {
    pub null_share: f64,
    /// The mean stored size of the values that are not NULL.
    pub width: f64,
    /// How many values differ; if negative, minus their share, so that it grows with the table.
    /// Zero if unknown.
    pub distinct: f64,
    /// The most common values with their shares, the commonest first.
    pub common: Vec<(Value, f64)>,
    /// Ascending bounds that split the other values into equally full parts.
    pub histogram: Vec<Value>,
    /// From -1 to 1: how well the order of the rows follows that of the values.
    pub correlation: Option<f64>,
}

impl ColumnStatistics {
    /// The share of rows whose value is neither NULL nor common.
    pub fn other_share(&self) -> f64 {
        (1.0 - self.null_share - self.common.iter().map(|it| it.1).sum::<f64>()).max(0.0)
    }

    /// Six numbers, each common value followed by its share, and the bounds.
    pub(crate) fn encode(&self, out: &mut Buffer) -> Result<()> {
        let correlation = self.correlation.unwrap_or(f64::NAN);
        let counts = [self.common.len() as f64, self.histogram.len() as f64];
        for number in
            [self.null_share, self.width, self.distinct, correlation].iter().chain(&counts)
        {
            out.extend_from_slice(&number.to_le_bytes())?;
        }
        for (value, share) in &self.common {
            write_value(value.datum(), out)?;
            out.extend_from_slice(&share.to_le_bytes())?;
        }
        self.histogram.iter().try_for_each(|bound| write_value(bound.datum(), out))
    }

    pub(crate) fn decode(bytes: &[u8]) -> Result<Self> {
        let from = &mut Reader::new(bytes);
        let mut number = || read_float(from);
        let (null_share, width, distinct) = (number()?, number()?, number()?);
        let correlation = Some(number()?).filter(|it| !it.is_nan());
        let (common, bounds) = (number()? as usize, number()? as usize);
        let common = (0..common).map(|_| Ok((read_value(from)?.to_value(), read_float(from)?)));
        let common = common.collect::<Result<_>>()?;
        let histogram = (0..bounds).map(|_| read_value(from).map(Datum::to_value));
        let histogram = histogram.collect::<Result<_>>()?;
        Ok(Self { null_share, width, distinct, common, histogram, correlation })
    }
}

/// Appends a value in a form that can be read without its type.
pub fn write_value(value: Datum<'_>, out: &mut Buffer) -> Result<()> {
    let (tag, word) = match value {
        Datum::Null => (0, 0),
        Datum::Int(int) => (1, int as u64),
        Datum::Float(float) => (2, float.to_bits()),
        Datum::Bytes(bytes) => (3, bytes.len() as u64),
    };
    out.push(tag)?;
    out.extend_from_slice(&word.to_le_bytes())?;
    out.extend_from_slice(value.bytes())
}

/// Reads what [`write_value`] wrote.
pub fn read_value<'a>(from: &mut Reader<'a>) -> Result<Datum<'a>> {
    Ok(match (from.field::<u8>()?, from.field::<u64>()?) {
        (0, _) => Datum::Null,
        (1, word) => Datum::Int(word as i64),
        (2, bits) => Datum::Float(f64::from_bits(bits)),
        (3, len) => Datum::Bytes(from.take(len as usize)?),
        _ => return Err(Error::corrupt("a column's statistics hold a value of an unknown kind")),
    })
}

fn read_float(from: &mut Reader<'_>) -> Result<f64> {
    from.field().map(f64::from_bits)
}
