//! Joining the states that an aggregate reached on two runs of rows, where that gives exactly what
//! one run over all of them would. It never does for sums of floats.

use plimsoll_base::Result;
use plimsoll_memory::{Account, Buffer};

use super::aggregates::kept;
use super::statistics::{exact_sums, store_sums};
use crate::numeric::charge_scratch;
use crate::row::chunk;
use crate::{AggState, Body, Call, Function, Type};

/// How the states of one aggregate are joined.
#[derive(Clone, Copy)]
pub struct Merge {
    function: &'static Function,
    way: Way,
}

#[derive(Clone, Copy)]
enum Way {
    /// The state is a count and an integer sum.
    Words,
    /// The state is one value of the result's type, which can be fed in like a row.
    Value,
    Squares,
}

impl Function {
    /// For an aggregate whose states can be joined.
    pub fn merge(&'static self) -> Option<Merge> {
        let is_integer = self.args.first().is_some_and(|ty| ty.is_integer());
        let way = match self.name {
            "count" | "regr_count" => Way::Words,
            "sum" | "avg" if is_integer => Way::Words,
            "sum" | "avg" if matches!(self.result, Type::NUMERIC | Type::INTERVAL) => Way::Value,
            "min" | "max" | "bool_and" | "bool_or" | "every" | "any_value" => Way::Value,
            "bit_and" | "bit_or" | "bit_xor" if is_integer => Way::Value,
            "var_pop" | "var_samp" | "variance" | "stddev_pop" | "stddev_samp" | "stddev"
                if self.result == Type::NUMERIC =>
            {
                Way::Squares
            }
            _ => return None,
        };
        Some(Merge { function: self, way })
    }
}

impl AggState {
    /// Goes on as if it were given the rows that `later` has seen.
    pub fn absorb(&mut self, call: &Call<'_>, later: &Self, how: Merge) -> Result<()> {
        let count = self.count + later.count;
        match (how.way, how.function.body) {
            _ if later.count == 0 => {}
            (Way::Value, Body::Aggregate { step, .. }) => {
                let arg_types = call.arena.copy_slice(&[call.result])?;
                step(&Call { arg_types, ..*call }, self, &[kept(call, later)?])?;
            }
            (Way::Squares, _) => {
                let _scratch = charge_scratch(call, self.bytes().len() + later.bytes().len())?;
                let ([a, aa], [b, bb]) = (exact_sums(self), exact_sums(later));
                store_sums(call, self, [a.add(&b), aa.add(&bb)])?;
            }
            _ => self.word += later.word,
        }
        self.count = count;
        Ok(())
    }

    /// Replaces `out` by bytes for [`restore`](Self::restore).
    pub fn save(&self, out: &mut Buffer) -> Result<()> {
        out.clear();
        out.extend_from_slice(&self.count.to_le_bytes())?;
        out.extend_from_slice(&self.word.to_le_bytes())?;
        out.extend_from_slice(self.bytes())
    }

    pub fn restore(saved: &[u8], account: &Account) -> Result<Self> {
        let (count, rest) = saved.split_at(size_of::<i64>());
        let (word, bytes) = rest.split_at(size_of::<i128>());
        let (count, word) = (i64::from_le_bytes(chunk(count)), i128::from_le_bytes(chunk(word)));
        let mut heap = None;
        if !bytes.is_empty() {
            heap.insert(Box::new(Buffer::new(account))).extend_from_slice(bytes)?;
        }
        Ok(Self { count, word, heap })
    }
}
