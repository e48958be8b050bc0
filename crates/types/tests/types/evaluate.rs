//! Evaluates a small part of SQL directly, so that one line can be put to us and to PostgreSQL.
//!
//! There are literals, `::` casts, calls, `ARRAY[...]`, `ROW(...)`, subscripts and operators, which
//! have no precedence. An aggregate is written `f(x, y) FROM unnest(a, b) t(x, y)`.

use plimsoll_base::{Error, Result, SqlState};
use plimsoll_types::record::{self, Field};
use plimsoll_types::*;

type Typed<'a> = (Type, Datum<'a>);

/// The result's type and text, with ` | ` between rows, or the error.
pub fn describe(call: &Call<'_>, line: &str) -> String {
    let run = || {
        let mut evaluator = Evaluator { call: *call, rest: line, rows: None, columns: Vec::new() };
        if let Some((aggregate, source)) = line.split_once(" FROM unnest(") {
            evaluator.rest = source;
            evaluator.columns = evaluator.list(")")?;
            evaluator.rest = aggregate;
        }
        let (ty, value) = evaluator.expression()?;
        assert_eq!(evaluator.rest, "", "in {line}");
        let show =
            |value: Datum<'_>| Ok(to_text(call, ty, value)?.non_null().map_or("NULL", Datum::str));
        let rows = evaluator
            .rows
            .unwrap_or(vec![value])
            .into_iter()
            .map(show)
            .collect::<Result<Vec<_>>>()?;
        let ty = if ty == Type::UNKNOWN { Type::TEXT } else { ty };
        Ok(if rows.is_empty() { "no rows".into() } else { format!("{ty}: {}", rows.join(" | ")) })
    };
    let failure = |error: Error| {
        let detail = error.detail.as_ref().map_or(String::new(), |detail| format!(" ({detail})"));
        format!("ERROR {:?}: {error}{detail}", error.state)
    };
    run().unwrap_or_else(failure).replace('\n', "\\n").replace('\r', "\\r")
}

struct Evaluator<'a> {
    call: Call<'a>,
    rest: &'a str,
    /// What a set-returning function gave.
    rows: Option<Vec<Datum<'a>>>,
    /// The arrays that `x` and `y` range over.
    columns: Vec<Typed<'a>>,
}

impl<'a> Evaluator<'a> {
    fn eat(&mut self, mark: &str) -> bool {
        self.rest.trim_start().strip_prefix(mark).map(|rest| self.rest = rest).is_some()
    }

    fn run(&mut self, class: impl Fn(char) -> bool) -> &'a str {
        let text = self.rest.trim_start();
        let (run, rest) = text.split_at(text.find(|c| !class(c)).unwrap_or(text.len()));
        self.rest = rest;
        run
    }

    fn word(&mut self) -> &'a str {
        self.run(|c| c.is_alphanumeric() || "_.\"".contains(c)).trim_matches('"')
    }

    fn operator(&mut self) -> &'a str {
        self.run(|c| "+-*/<>=~!@#%^&|?".contains(c))
    }

    fn list(&mut self, close: &str) -> Result<Vec<Typed<'a>>> {
        let mut items = Vec::new();
        while !self.eat(close) {
            items.push(self.expression()?);
            self.eat(",");
        }
        Ok(items)
    }

    fn expression(&mut self) -> Result<Typed<'a>> {
        let mut left = self.operand()?;
        while let operator = self.operator()
            && !operator.is_empty()
        {
            let right = self.operand()?;
            left = self.apply(resolve_operator(operator, &[left.0, right.0])?, &[left, right])?;
        }
        Ok(left)
    }

    fn operand(&mut self) -> Result<Typed<'a>> {
        let prefix = self.operator();
        if !prefix.is_empty() {
            let operand = self.operand()?;
            return self.apply(resolve_operator(prefix, &[operand.0])?, &[operand]);
        }
        let (mut ty, mut value) = self.primary()?;
        loop {
            if self.eat("::") {
                let mut to = lookup_type(self.word())?.expect("a type's catalog name");
                let numbers = if self.eat("(") { self.list(")")? } else { Vec::new() };
                let mut numbers: Vec<_> =
                    numbers.iter().map(|number| number.1.int() as i32).collect();
                if to == Type::INTERVAL {
                    numbers.insert(0, interval_field::ALL);
                }
                to = if self.eat("[]") { to.array_of() } else { to };
                let typmod = make_typmod(to, &numbers)?;
                (ty, value) = (
                    to,
                    apply_typmod(&self.call, to, typmod, true, cast(&self.call, ty, to, value)?)?,
                );
            } else if self.eat("[") {
                let at = self.expression()?.1;
                if self.eat(":") {
                    value = array::slice(
                        self.call.arena,
                        ty,
                        value,
                        &[(Some(at), Some(self.expression()?.1))],
                    )?;
                } else {
                    (ty, value) =
                        (ty.element().unwrap_or(Type::FLOAT8), array::subscript(ty, value, &[at])?);
                }
                self.eat("]");
            } else {
                return Ok((ty, value));
            }
        }
    }

    fn primary(&mut self) -> Result<Typed<'a>> {
        let Call { arena, .. } = self.call;
        if self.eat("(") {
            return Ok(self.list(")")?[0]);
        } else if self.eat("'") {
            let mut text = String::new();
            while let Some((piece, rest)) = self.rest.split_once('\'') {
                (text, self.rest) = (text + piece, rest);
                let Some(rest) = rest.strip_prefix('\'') else { break };
                (text, self.rest) = (text + "'", rest);
            }
            return Ok((Type::UNKNOWN, self.call.text(&text)?));
        }
        match self.word() {
            "NULL" => Ok((Type::UNKNOWN, Datum::Null)),
            word @ ("true" | "false") => Ok((Type::BOOL, (word == "true").into())),
            column @ ("x" | "y") => {
                Ok((self.columns[usize::from(column == "y")].0.element().unwrap(), Datum::Null))
            }
            "ROW" if self.eat("(") => {
                let fields =
                    self.list(")")?.into_iter().map(|(ty, value)| Field { name: "", ty, value });
                Ok((Type::RECORD, record::build(arena, fields)?))
            }
            "ARRAY" if self.eat("[") => {
                let items = self.list("]")?;
                let ty =
                    common_type("ARRAY", &items.iter().map(|item| item.0).collect::<Vec<_>>())?;
                let values = items
                    .iter()
                    .map(|item| cast(&self.call, item.0, ty, item.1))
                    .collect::<Result<Vec<_>>>()?;
                match ty.element() {
                    Some(element) => Ok((ty, array::stack(arena, element, &values)?)),
                    None => Ok((ty.array_of(), array::build(arena, ty, values.into_iter())?)),
                }
            }
            name if self.eat("(") => {
                let args = self.list(")")?;
                let types: Vec<_> = args.iter().map(|arg| arg.0).collect();
                self.apply(resolve_function(name, &types, &[])?, &args)
            }
            number => {
                let read = |ty| Ok((ty, input(&self.call, ty, Typmod::NONE, number)?));
                read(Type::INT4)
                    .or_else(|_: Error| read(Type::INT8))
                    .or_else(|_| read(Type::NUMERIC))
            }
        }
    }

    fn apply(&mut self, resolved: Resolved, args: &[Typed<'a>]) -> Result<Typed<'a>> {
        let Resolved { function, arg_types, result } = resolved;
        let call = Call { arg_types: self.call.arena.copy_slice(&arg_types)?, result, ..self.call };
        let coerce = |args: &[Typed<'a>]| {
            args.iter()
                .zip(&arg_types)
                .map(|(arg, &to)| cast(&call, arg.0, to, arg.1))
                .collect::<Result<Vec<_>>>()
        };
        let skips = |values: &[Datum<'_>]| function.strict && values.contains(&Datum::Null);
        let value = match function.body {
            Body::Scalar(_) => function.call(&call, &coerce(args)?)?,
            Body::Rows(start) => {
                let (values, rows) = (coerce(args)?, self.rows.insert(Vec::new()));
                let mut source = (!skips(&values)).then(|| start(&call, &values)).transpose()?;
                let mut row = vec![Datum::Null; function.columns.len().max(1)];
                while let Some(source) = &mut source
                    && source.next_row(&call, &mut row)?
                {
                    let fields = function
                        .columns
                        .iter()
                        .zip(&row)
                        .map(|(&(name, ty), &value)| Field { name, ty, value });
                    rows.push(if row.len() > 1 {
                        record::build(call.arena, fields)?
                    } else {
                        row[0]
                    });
                    if rows.len() > 1000 {
                        return Err(Error::new(SqlState::FEATURE_NOT_SUPPORTED, "too many rows"));
                    }
                }
                Datum::Null
            }
            Body::Aggregate { step, finish } => {
                let mut state = AggState::default();
                let arrays = self
                    .columns
                    .iter()
                    .zip(args)
                    .map(|(column, arg)| array::Array::parse(arg.0, column.1.bytes()));
                let arrays = arrays.collect::<Result<Vec<_>>>()?;
                for at in 0..arrays.iter().map(|array| array.len()).max().unwrap_or(0) {
                    let row = args
                        .iter()
                        .zip(&arrays)
                        .map(|(arg, array)| (arg.0, array.iter().nth(at).unwrap_or_default()));
                    let values = coerce(&row.collect::<Vec<_>>())?;
                    if !skips(&values) {
                        step(&call, &mut state, &values)?;
                    }
                }
                finish(&call, &state)?.copy_to(call.arena)?
            }
        };
        Ok((result, value))
    }
}
