//! Learning how a file writes its values, and then reading them so.
//!
//! A value such as `1,234` or `01/02/2024` has two readings. What settles it is, in this order: an
//! option; a value in the same column that has only one; such values in the other columns, if they
//! agree; a custom without known exceptions. Failing all those, the import stops.

use std::borrow::Cow;

use super::date::{self, Date, Order};
use super::layout::{Field, Layout};
use super::number::{self, Mark, Number};
use super::options::Options;
use super::records::{Cell, Record};
use super::table::Kind;
use super::{Source, counted, shown};
use crate::shell::stop::{Result, Stop};

/// What programs write for a missing value.
const MISSING: [&str; 6] = ["NULL", "NA", "N/A", "#N/A", "\\N", "None"];
const TOTALS: [&str; 8] =
    ["total", "totals", "grand total", "sum", "summe", "gesamt", "totaal", "totale"];
const MARKS: [Mark; 2] = [Mark::Point, Mark::Comma];
const ORDERS: [Order; 2] = [Order::Dmy, Order::Mdy];

/// A value and its place, for a message.
type Example = String;

fn example(record: &Record, field: &Field<'_>) -> Example {
    let text = shown(record.cell(field.index).text.trim());
    format!("{text} (line {}, column {})", record.line, field.column.name)
}

/// What a column's values say about a choice between two ways of writing.
#[derive(Default)]
struct Evidence {
    /// A value that can be only in that way.
    only: [Option<Example>; 2],
    /// A value that differs between them, and the two readings.
    either: Option<(Example, [String; 2])>,
    /// The way that custom gives to all those that differ, if it gives one.
    customary: Option<usize>,
}

impl Evidence {
    fn add(
        &mut self,
        readings: [Option<String>; 2],
        custom: Option<usize>,
        example: impl Fn() -> Example,
    ) {
        match readings {
            [Some(_), None] => _ = self.only[0].get_or_insert_with(example),
            [None, Some(_)] => _ = self.only[1].get_or_insert_with(example),
            [Some(a), Some(b)] if a != b => {
                self.customary =
                    custom.filter(|_| self.either.is_none() || custom == self.customary);
                self.either.get_or_insert_with(|| (example(), [a, b]));
            }
            _ => {}
        }
    }

    /// Which way it is, given what the other columns of its sort show.
    fn settle<'a>(&self, all: impl Iterator<Item = &'a Self>, hint: &str) -> Result<usize> {
        let mut seen = [false; 2];
        all.for_each(|other| seen = [0, 1].map(|way| seen[way] || other.only[way].is_some()));
        match (&self.only, &self.either, seen) {
            ([Some(a), Some(b)], ..) => {
                Err(Stop::Refused(format!("{a} and {b} are written in opposite ways")))
            }
            ([None, Some(_)], ..) | ([None, None], _, [false, true]) => Ok(1),
            ([Some(_), None], ..) | (_, None, _) | (_, _, [true, false]) => Ok(0),
            (_, Some((value, [a, b])), _) => (self.customary)
                .ok_or_else(|| Stop::hinted(format_args!("{value} could be {a} or {b}"), hint)),
        }
    }
}

#[derive(Default)]
struct Survey {
    evidence: Vec<Evidence>,
    currencies: Vec<Option<char>>,
    /// For each of [`MISSING`], whether it stands where it must be NULL, and where it may be text.
    missing: [(bool, Option<Example>); MISSING.len()],
    /// Some text has no quotes, or some cell has nothing at all. Then `""` is not merely a gap.
    quotes_matter: bool,
    /// How many cells the first row has, and its line.
    first: Option<(usize, u64)>,
    /// If the last row so far looks like a total, its line and label.
    total: Option<(u64, String)>,
}

fn marker(text: &str) -> Option<usize> {
    MISSING.iter().position(|marker| marker.eq_ignore_ascii_case(text))
}

/// A cell's text less the spaces around it, and the formula that keeps a spreadsheet from taking
/// `007` for a number.
fn bare(cell: Cell<'_>) -> &str {
    let text = cell.text.trim();
    let inner = text.strip_prefix("=\"").and_then(|it| it.strip_suffix('"'));
    inner.filter(|inner| inner.bytes().all(|byte| byte.is_ascii_digit())).unwrap_or(text)
}

impl Survey {
    fn check_shape(&mut self, record: &Record, layout: &Layout<'_>) -> Result {
        let (line, len) = (record.line, record.len());
        if let Some(flaw) = record.flaw {
            let hint = "A quote inside a quoted value is written twice.";
            return Err(Stop::hinted(format_args!("the row at line {line} has {flaw}"), hint));
        }
        let (usual, first_line) = *self.first.get_or_insert((len, line));
        let other = match len {
            _ if len < layout.width() => Some(format!("there are {} columns", layout.width())),
            _ if len != usual => Some(format!("line {first_line} has {usual}")),
            _ => None,
        };
        let label = record.texts().find(|text| !text.is_empty()).unwrap_or_default();
        if let Some(other) = other {
            let (values, label) = (counted(len as u64, "value"), shown(label));
            return Err(Stop::hinted(
                format_args!("line {line}, which starts {label}, has {values}, but {other}"),
                "A value that holds the delimiter needs quotes. For notes below the data, say footer=N.",
            ));
        }
        let is_stray = |(index, text): &(usize, &str)| {
            !text.is_empty() && layout.field_at(*index).is_none() && !layout.ignored.contains(index)
        };
        if let Some((index, text)) = record.texts().enumerate().find(is_stray) {
            return Err(Stop::hinted(
                format_args!(
                    "line {line} has {} in column {}, which has no name",
                    shown(text),
                    index + 1
                ),
                "Name each of the file's columns in order, with - for one to leave out, as in columns=-,a,b.",
            ));
        }
        let is_total = TOTALS.iter().any(|it| it.eq_ignore_ascii_case(label.trim_end_matches(':')));
        self.total = is_total.then(|| (line, label.to_owned()));
        Ok(())
    }

    fn add(&mut self, record: &Record, layout: &Layout<'_>, options: &Options) -> Result {
        self.check_shape(record, layout)?;
        for (at, field) in layout.fields.iter().enumerate() {
            let (cell, kind) = (record.cell(field.index), field.column.kind);
            let (text, example) = (bare(cell), || example(record, field));
            self.quotes_matter |= !cell.is_quoted && (kind == Kind::Text || text.is_empty());
            if text.is_empty() || options.null.as_deref() == Some(text) {
                continue;
            }
            match (kind, marker(text)) {
                (Kind::Other, _) => {}
                (Kind::Text, Some(marker)) => {
                    _ = self.missing[marker].1.get_or_insert_with(example)
                }
                (_, Some(marker)) => self.missing[marker].0 = true,
                (Kind::Integer | Kind::Number, _) if !number::is_plain(text) => {
                    let Some(number) = Number::parse(text) else { continue };
                    if let Some(currency) = number.currency
                        && *self.currencies[at].get_or_insert(currency) != currency
                    {
                        let message =
                            format!("{} is not in the currency of those above it", example());
                        return Err(Stop::Refused(message));
                    }
                    // Where commas separate values, a point is what it seems.
                    let is_usual =
                        layout.delimiter.is_none_or(|it| it == b',') && !text.contains([',', '，']);
                    let readings = MARKS.map(|mark| number.read(mark));
                    self.evidence[at].add(readings, is_usual.then_some(0), example);
                }
                (Kind::Date, _) if date::is_serial(text) => {
                    return Err(Stop::hinted(
                        format_args!("{} is a number, not a date", example()),
                        "If it is a spreadsheet's serial number, format the column as dates and save again.",
                    ));
                }
                (Kind::Date, _) if options.dates.is_none() => match Date::parse(text) {
                    Some(date) if !date.has_century => {
                        return Err(Stop::hinted(
                            format_args!("the date {} has no year of four digits", example()),
                            "Say dates=dmy, dates=mdy or dates=ymd. Such years are then 1970 to 2069.",
                        ));
                    }
                    Some(date) => {
                        let readings = ORDERS.map(|order| date.read(order));
                        self.evidence[at].add(readings, date.is_dotted.then_some(0), example);
                    }
                    None => {}
                },
                _ => {}
            }
        }
        Ok(())
    }

    fn check_whole(&self, options: &Options) -> Result {
        if let Some((line, label)) = self.total.as_ref().filter(|_| options.footer.is_none()) {
            return Err(Stop::hinted(
                format_args!("the last row, {} at line {line}, looks like a total", shown(label)),
                "Say footer=1 to leave it out, or footer=0 to load it.",
            ));
        }
        match self.missing.iter().find_map(|(is_null, text)| text.as_ref().filter(|_| *is_null)) {
            Some(value) if options.null.is_none() => Err(Stop::hinted(
                format_args!("{value} could be text, or NULL as it is in other columns"),
                "Say null=TEXT with that text if it is NULL everywhere, or null= if it is text here.",
            )),
            _ => Ok(()),
        }
    }
}

/// How one column writes its values.
#[derive(Clone, Copy)]
enum Way {
    Numbers(Mark),
    Dates(Order),
    Plain,
}

pub struct Conventions<'a> {
    fields: &'a [Field<'a>],
    options: &'a Options,
    ways: Vec<Way>,
    quotes_matter: bool,
    notes: Vec<String>,
}

/// How many values were changed in ways that the user may not expect.
#[derive(Default)]
pub struct Tally {
    missing: u64,
    trimmed: u64,
}

impl Tally {
    pub fn notes(&self) -> Vec<String> {
        let (missing, trimmed) = (counted(self.missing, "value"), counted(self.trimmed, "text"));
        let missing = (self.missing > 0).then(|| format!("read {missing} such as N/A as NULL"));
        let trimmed = (self.trimmed > 0).then(|| format!("took the spaces from around {trimmed}"));
        missing.into_iter().chain(trimmed).collect()
    }
}

impl<'a> Conventions<'a> {
    pub fn survey(source: &Source<'a>, layout: &'a Layout<'a>, limit: u64) -> Result<Self> {
        let (options, fields) = (source.options, &layout.fields[..]);
        let mut survey = Survey {
            evidence: fields.iter().map(|_| Evidence::default()).collect(),
            currencies: vec![None; fields.len()],
            ..Survey::default()
        };
        source.each_row("Checking", layout, limit, &mut |it| survey.add(it, layout, options))?;
        survey.check_whole(options)?;

        let columns = || fields.iter().map(|field| field.column).zip(&survey.evidence);
        let of =
            |dates| columns().filter(move |it| (it.0.kind == Kind::Date) == dates).map(|it| it.1);
        let (mut ways, mut notes) = (Vec::new(), Vec::new());
        for (column, evidence) in columns() {
            let mut settle = |is_date, hint| -> Result<usize> {
                let way = evidence.settle(of(is_date), hint)?;
                // A number that is read as it is written needs no remark.
                if let Some((value, readings)) = &evidence.either
                    && !value.starts_with(&shown(&readings[way]))
                {
                    notes.push(format!("read {value} as {}, and the rest alike", readings[way]));
                }
                Ok(way)
            };
            ways.push(match (column.kind, options.decimal, options.dates) {
                (Kind::Integer | Kind::Number, Some(mark), _) => Way::Numbers(mark),
                (Kind::Integer | Kind::Number, None, _) => {
                    Way::Numbers(MARKS[settle(false, "Say decimal=point or decimal=comma.")?])
                }
                (Kind::Date, _, Some(order)) => Way::Dates(order),
                (Kind::Date, _, None) => {
                    Way::Dates(ORDERS[settle(true, "Say dates=dmy or dates=mdy.")?])
                }
                _ => Way::Plain,
            });
        }
        Ok(Self { fields, options, ways, quotes_matter: survey.quotes_matter, notes })
    }

    pub fn notes(&self) -> Vec<String> {
        self.notes.clone()
    }

    /// A row's values as PostgreSQL writes them. What is no such value is left for it to refuse.
    pub fn read<'r>(
        &self,
        record: &'r Record,
        tally: &mut Tally,
    ) -> Result<Vec<Option<Cow<'r, str>>>> {
        let read = |(field, &way): (&Field<'_>, &Way)| {
            let (cell, column) = (record.cell(field.index), field.column);
            let text = bare(cell);
            if !text.is_empty() && self.options.null.as_deref() == Some(text) {
                return Ok(None);
            }
            let contrary = |what| {
                let value = example(record, field);
                Stop::Refused(format!(
                    "{value} is not a {what} in the way that the column has them"
                ))
            };
            Ok(match (column.kind, way) {
                (Kind::Text, _) if cell.is_quoted && cell.text.is_empty() => {
                    (self.quotes_matter || column.is_required).then_some("".into())
                }
                (Kind::Text, _) if cell.is_quoted && !cell.text.starts_with('=') => {
                    Some(cell.text.into())
                }
                _ if text.is_empty() => None,
                (Kind::Text, _) => {
                    tally.trimmed += u64::from(cell.text.trim().len() < cell.text.len());
                    Some(text.into())
                }
                (kind, _) if kind != Kind::Other && marker(text).is_some() => {
                    tally.missing += 1;
                    None
                }
                (kind, Way::Numbers(mark))
                    if !number::is_plain(text)
                        && let Some(number) = Number::parse(text)
                        && MARKS.iter().any(|&either| number.read(either).is_some()) =>
                {
                    let mut digits = number.read(mark).ok_or_else(|| contrary("number"))?;
                    if kind == Kind::Integer {
                        number::make_whole(&mut digits);
                    }
                    Some(digits.into())
                }
                (_, Way::Dates(order)) if let Some(date) = Date::parse(text) => {
                    Some(date.read(order).ok_or_else(|| contrary("date"))?.into())
                }
                _ => Some(text.into()),
            })
        };
        self.fields.iter().zip(&self.ways).map(read).collect()
    }
}
