//! Printing expressions as SQL, in PostgreSQL's forms.
//!
//! Binding the text of [`Style::Stored`] gives the same expression again, once the conversion to a
//! column's type, which is left out, has been added.

use hashbrown::HashMap;
use plimsoll_base::Result;
use plimsoll_catalog::Table;
use plimsoll_memory::{Buffer, Charge};
use plimsoll_syntax::{quote_identifier, quote_literal};
use plimsoll_types::{Type, Value, format_type, output, replace_types, spell_types};

use crate::{Expr, Op, Planner, Slot, Spelling, Style, SubqueryId, Test};

/// The spelling of the call that finds a cursor's row.
pub(crate) const CURRENT_OF: &str = "CURRENT OF";

/// Stands for a line break until the text is whole. No value's text has one.
const BREAK: char = '\0';

impl Expr {
    pub(crate) fn is_cursor_row(&self) -> bool {
        matches!(self.op, Op::Call(_, Spelling::Keyword(CURRENT_OF)))
    }

    fn operator(&self) -> Option<&'static str> {
        match self.op {
            Op::Call(function, Spelling::Plain) if function.is_operator() => Some(function.name),
            _ => None,
        }
    }

    /// Whether it needs parentheses to stand as an operand.
    fn is_compound(&self) -> bool {
        use Op::{And, Distinct, InSet, Is, Not, Or, Quantified};
        self.operator().is_some()
            || matches!(
                self.op,
                And | Or | Not | Is(_) | Distinct(_) | Quantified { .. } | InSet(_)
            )
    }
}

pub(crate) struct Printer<'a> {
    planner: Planner<'a>,
    style: Style,
    pub names: HashMap<Slot, String>,
    /// The subqueries that were mentioned, in order. Each is printed by its place here.
    pub subqueries: Vec<SubqueryId>,
    /// How deep the lines of a CASE are indented, if they are broken.
    indent: Option<usize>,
    /// The names and the text being built, of which several copies exist at a time.
    charge: Charge,
}

impl<'a> Printer<'a> {
    pub fn new(planner: Planner<'a>, style: Style) -> Self {
        let charge = Charge::new(planner.account);
        Self { planner, style, names: HashMap::new(), subqueries: Vec::new(), indent: None, charge }
    }

    pub fn name_columns(
        &mut self,
        table: &Table,
        columns: impl IntoIterator<Item = (usize, Slot)>,
        qualifier: Option<&str>,
    ) {
        for (position, slot) in columns {
            self.name(slot, qualifier, &table.columns[position].name);
        }
    }

    pub fn name(&mut self, slot: Slot, qualifier: Option<&str>, column: &str) {
        let qualifier = qualifier.map_or(String::new(), |it| format!("{}.", quote_identifier(it)));
        self.names.insert(slot, qualifier + &quote_identifier(column));
    }

    /// A whole expression, without the conversions that its place adds by itself.
    pub fn whole(&mut self, mut expr: &Expr) -> Result<String> {
        while expr.is_cast() == Some(Spelling::ImplicitCast) {
            expr = &expr.args[0];
        }
        self.print(expr)
    }

    /// The same as the catalog's functions print it, with each CASE over several lines.
    pub fn definition(&mut self, expr: &Expr) -> Result<String> {
        self.indent = (self.style != Style::Stored).then_some(0);
        Ok(self.whole(expr)?.replace(&format!(" {BREAK}"), "\n").replace(BREAK, "\n"))
    }

    pub fn index_key(&mut self, key: &Expr) -> Result<String> {
        let text = self.print(key)?;
        let is_call = matches!(
            key.op,
            Op::Call(_, Spelling::Plain | Spelling::Standard)
                | Op::Coalesce
                | Op::NullIf(_)
                | Op::Greatest
                | Op::Least
        ) || matches!(key.op, Op::Call(_, Spelling::Form)) && !text.starts_with('(');
        Ok(if key.as_slot().is_some() || is_call && !key.is_compound() {
            text
        } else {
            format!("({text})")
        })
    }

    pub fn list<'e>(&mut self, exprs: impl IntoIterator<Item = &'e Expr>) -> Result<String> {
        Ok(exprs.into_iter().map(|expr| self.print(expr)).collect::<Result<Vec<_>>>()?.join(", "))
    }

    pub fn slot(&mut self, slot: Slot) -> Result<String> {
        let name = self.names.get(&slot).map_or("?column?", String::as_str);
        self.charge.grow(3 * name.len())?;
        Ok(name.to_owned())
    }

    pub fn print(&mut self, expr: &Expr) -> Result<String> {
        self.planner.account.check_stack()?;
        self.charge.grow(96)?;
        let text = if expr.is_compound() { self.compound(expr)? } else { self.simple(expr)? };
        Ok(if expr.is_compound() && self.style != Style::Pretty {
            format!("({text})")
        } else {
            text
        })
    }

    /// An operand of `parent`, in parentheses if the style has not already put it in some.
    fn operand(&mut self, parent: &Expr, index: usize) -> Result<String> {
        let expr = &parent.args[index];
        let text = self.print(expr)?;
        let rank = |expr: &Expr| match (expr.operator(), expr.args.len()) {
            (Some("+" | "-"), 2) => Some(1),
            (Some("*" | "/" | "%"), 2) => Some(2),
            _ => None,
        };
        let binds = match (&parent.op, &expr.op) {
            (Op::And | Op::Not, Op::Or) | (Op::Not, Op::And | Op::Not) => false,
            (Op::And | Op::Or | Op::Not, _) => true,
            _ => {
                matches!((rank(parent), rank(expr)), (Some(a), Some(b)) if b > a || b == a && index == 0)
            }
        };
        Ok(if self.style == Style::Pretty && expr.is_compound() && !binds {
            format!("({text})")
        } else {
            text
        })
    }

    fn compound(&mut self, expr: &Expr) -> Result<String> {
        let operands = (0..expr.args.len()).map(|index| self.operand(expr, index));
        let operands = operands.collect::<Result<Vec<_>>>()?;
        let first = &operands[0];
        Ok(match &expr.op {
            Op::And => operands.join(" AND "),
            Op::Or => operands.join(" OR "),
            Op::Not => format!("NOT {first}"),
            Op::Distinct(_) => operands.join(" IS DISTINCT FROM "),
            Op::Is(test) => format!("{first} IS {}", test.words()),
            Op::InSet(set) => format!("{first} = ANY ({})", self.print(&set.array)?),
            Op::Quantified { function, all } => {
                format!(
                    "{first} {} {} ({})",
                    function.name,
                    if *all { "ALL" } else { "ANY" },
                    operands[1]
                )
            }
            _ => match (expr.operator().unwrap_or_default(), &operands[..]) {
                (symbol, [only]) => format!("{symbol} {only}"),
                (symbol, _) => operands.join(&format!(" {symbol} ")),
            },
        })
    }

    fn simple(&mut self, expr: &Expr) -> Result<String> {
        let args = &*expr.args;
        Ok(match &expr.op {
            _ if expr.is_cast().is_some() => self.cast(expr)?,
            Op::Const(value) => self.constant(value, expr)?,
            Op::Param(index) => format!("${}", index + 1),
            Op::Slot(slot) => self.slot(*slot)?,
            Op::Call(_, Spelling::Keyword(CURRENT_OF)) => {
                format!("{CURRENT_OF} {}", args[0].as_const().map_or("", |name| name.datum().str()))
            }
            Op::Call(_, Spelling::Form) => self.form(args)?,
            Op::Relabel(Spelling::Keyword(name)) => {
                format!("({} COLLATE {})", self.operand(expr, 0)?, quote_identifier(name))
            }
            Op::Call(_, Spelling::Keyword(keyword)) => (*keyword).to_owned(),
            Op::Call(function, Spelling::Standard)
                if let Some(text) = self.standard(function.name, expr)? =>
            {
                text
            }
            Op::Call(function, _) => match (function.name, args) {
                ("extract", [Expr { op: Op::Const(field), .. }, source])
                    if field.datum().bytes().iter().all(u8::is_ascii_lowercase)
                        && !field.is_null() =>
                {
                    format!("EXTRACT({} FROM {})", field.datum().str(), self.print(source)?)
                }
                (name, _) => format!("{}({})", self.function_name(name)?, self.list(args)?),
            },
            Op::NullIf(_) => format!("NULLIF({})", self.list(args)?),
            Op::Coalesce => format!("COALESCE({})", self.list(args)?),
            Op::Greatest => format!("GREATEST({})", self.list(args)?),
            Op::Least => format!("LEAST({})", self.list(args)?),
            Op::Row(_) => format!("ROW({})", self.list(args)?),
            Op::Array if args.is_empty() => format!("ARRAY[]::{}", self.type_of(expr)?),
            // What an IN list beside a `varchar` becomes.
            Op::Array if self.indent.is_some() && args.iter().all(is_varchar_as_text) => {
                let list = self.list(args.iter().map(|arg| &arg.args[0]))?;
                match self.style {
                    Style::Pretty => format!("ARRAY[{list}]::text[]"),
                    _ => format!("(ARRAY[{list}])::text[]"),
                }
            }
            Op::Array => format!("ARRAY[{}]", self.list(args)?),
            Op::Case => self.case(None, args)?,
            Op::Let(slot) => {
                let value = self.print(&args[0])?;
                self.names.insert(*slot, value);
                match args[1].op {
                    Op::Case => self.case(Some(*slot), &args[1].args)?,
                    _ => self.print(&args[1])?,
                }
            }
            Op::Subscript | Op::Slice => self.subscripts(expr)?,
            Op::Subquery(id) => self.subquery(*id, args)?,
            _ => self.list(args)?,
        })
    }

    /// A call in the standard's syntax, if that has a form for it.
    fn standard(&mut self, name: &str, call: &Expr) -> Result<Option<String>> {
        let side = ["btrim", "ltrim", "rtrim"].iter().position(|&it| it == name);
        if side.is_none() && !matches!(name, "timezone" | "position" | "substring") {
            return Ok(None);
        }
        let args = (0..call.args.len()).map(|index| self.operand(call, index));
        let args = args.collect::<Result<Vec<_>>>()?;
        let side = side.map(|at| ["BOTH", "LEADING", "TRAILING"][at]);
        Ok(Some(match (name, side, &args[..]) {
            (_, Some(side), [text]) => format!("TRIM({side} FROM {text})"),
            (_, Some(side), [text, set]) => format!("TRIM({side} {set} FROM {text})"),
            ("timezone", _, [zone, time]) => format!("({time} AT TIME ZONE {zone})"),
            ("position", _, [text, part]) => format!("POSITION(({part}) IN ({text}))"),
            ("substring", _, [text, from]) => format!("SUBSTRING({text} FROM {from})"),
            ("substring", _, [text, from, count]) if call.args[1].ty == Type::INT4 => {
                format!("SUBSTRING({text} FROM {from} FOR {count})")
            }
            _ => format!("{}({})", quote_identifier(name), args.join(", ")),
        }))
    }

    /// An extension's function needs its schema where the search path would not find it.
    fn function_name(&self, name: &str) -> Result<String> {
        let package = plimsoll_types::Package::with_function(name);
        let installed = match package.filter(|it| !it.repeats.contains(&name)) {
            Some(it) if self.style != Style::Stored => self.planner.schema.extension(it.name)?,
            _ => None,
        };
        Ok(installed.map_or_else(|| quote_identifier(name).to_string(), |it| it.spell(name)))
    }

    fn subquery(&mut self, id: SubqueryId, args: &[Expr]) -> Result<String> {
        let place = self.subqueries.iter().position(|&it| it == id).unwrap_or_else(|| {
            self.subqueries.push(id);
            self.subqueries.len() - 1
        });
        let args = if args.is_empty() { String::new() } else { format!("({})", self.list(args)?) };
        Ok(format!("(SubPlan {}{args})", place + 1))
    }

    fn cast(&mut self, expr: &Expr) -> Result<String> {
        // A conversion and the fitting of its result to a modifier were written as one cast.
        let mut parent = expr;
        if !expr.typmod.is_none()
            && expr.args[0].is_cast().is_some()
            && expr.args[0].ty == expr.ty
            && expr.args[0].typmod.is_none()
        {
            parent = &expr.args[0];
        }
        let operand = &parent.args[0];
        if let (Op::Const(value), true) =
            (&operand.op, operand.ty == expr.ty && operand.typmod.is_none())
        {
            return Ok(format!("{}::{}", self.literal(value, expr.ty)?.0, self.type_of(expr)?));
        }
        let text = self.operand(parent, 0)?;
        Ok(match self.style {
            Style::Pretty => format!("{text}::{}", self.type_of(expr)?),
            _ => format!("({text})::{}", self.type_of(expr)?),
        })
    }

    /// The token, and whether it has the type `ty` by itself.
    fn literal(&mut self, value: &Value, ty: Type) -> Result<(String, bool)> {
        let value = value.datum();
        if value.is_null() {
            return Ok(("NULL".into(), ty == Type::UNKNOWN));
        }
        let written = match self.style {
            Style::Stored if ty.is_reg() => Type::OID,
            Style::Stored if ty.is_user() => Type::BYTEA,
            _ => ty,
        };
        let mut bytes = Buffer::new(self.planner.account);
        // What is stored must not depend on this session's date style or float digits.
        let neutral;
        let context = match self.style {
            Style::Stored => {
                neutral = plimsoll_types::Standalone::new(self.planner.account);
                &neutral
            }
            _ => self.planner.schema.context(),
        };
        output(context, written, value, &mut bytes)?;
        self.charge.grow(4 * bytes.len())?;
        let text = String::from_utf8_lossy(&bytes);
        let unsigned = text.starts_with(|first: char| first.is_ascii_digit());
        Ok(match ty {
            Type::BOOL => (value.is_true().to_string(), true),
            Type::INT4 if unsigned => (text.into_owned(), true),
            Type::NUMERIC if unsigned && text.contains('.') => (text.into_owned(), true),
            _ if self.style == Style::Stored => (quote_literal(&text), ty == Type::UNKNOWN),
            _ => (format!("'{}'", text.replace('\'', "''")), ty == Type::UNKNOWN),
        })
    }

    fn constant(&mut self, value: &Value, expr: &Expr) -> Result<String> {
        Ok(match self.literal(value, expr.ty)? {
            (token, true) => token,
            (token, false) => format!("{token}::{}", self.type_of(expr)?),
        })
    }

    /// `operand` is the slot that holds the value of a simple CASE.
    fn case(&mut self, operand: Option<Slot>, args: &[Expr]) -> Result<String> {
        let (branches, otherwise) = args.as_chunks::<2>();
        let tests_operand = |slot| {
            let reads =
                |it: &Expr| it.operator() == Some("=") && it.args[0].reads(|read| read == slot);
            branches.iter().all(|[condition, _]| reads(condition))
        };
        let operand = operand.filter(|&slot| tests_operand(slot));
        let outer = self.indent;
        self.indent = outer.map(|depth| depth + 4);
        let line = |indent: Option<usize>| indent.map(|depth| format!("{BREAK}{:depth$}", ""));
        let gap = line(self.indent).unwrap_or_else(|| " ".into());
        let mut text = line(outer).unwrap_or_default() + "CASE";
        if let Some(slot) = operand {
            text += &format!(" {}", self.slot(slot)?);
        }
        for [condition, result] in branches {
            let condition = if operand.is_some() { &condition.args[1] } else { condition };
            text += &format!("{gap}WHEN {} THEN {}", self.print(condition)?, self.print(result)?);
        }
        text += &format!("{gap}ELSE {}", self.list(otherwise)?);
        self.indent = outer;
        Ok(text + line(outer).as_deref().unwrap_or(" ") + "END")
    }

    fn subscripts(&mut self, expr: &Expr) -> Result<String> {
        let mut text = self.print(&expr.args[0])?;
        if expr.args[0].as_slot().is_none() {
            text = format!("({text})");
        }
        let slice = matches!(expr.op, Op::Slice);
        for bounds in expr.args[1..].chunks(1 + usize::from(slice)) {
            let mut parts = Vec::new();
            for (bound, open) in bounds.iter().zip([i32::MIN, i32::MAX]) {
                let omitted = slice && bound.as_const() == Some(&Value::Int(open.into()));
                parts.push(if omitted { String::new() } else { self.print(bound)? });
            }
            text += &format!("[{}]", parts.join(":"));
        }
        Ok(text)
    }
}

impl Printer<'_> {
    fn type_of(&self, expr: &Expr) -> Result<String> {
        self.with_type_names(format_type(expr.ty, Some(expr.typmod)))
    }

    fn with_type_names(&self, mut text: String) -> Result<String> {
        match self.style {
            Style::Stored => {
                replace_types(&mut text, &mut |oid| Ok(format!("{}.\"{oid}\"", crate::bind::BY_ID)))
            }
            _ => spell_types(self.planner.schema.context(), &mut text),
        }
        .map(|()| text)
    }

    /// Fills the holes of the text that is the last argument.
    fn form(&mut self, args: &[Expr]) -> Result<String> {
        let form = args.last().and_then(Expr::as_const).map_or("", |text| text.datum().str());
        let mut text = String::new();
        self.charge.grow(3 * form.len())?;
        for (index, piece) in
            self.with_type_names(form.into())?.split(crate::bind::HOLE).enumerate()
        {
            match piece.parse().ok().filter(|_| index % 2 == 1).and_then(|at: usize| args.get(at)) {
                Some(arg) => text += &self.print(arg)?,
                None => text += piece,
            }
        }
        Ok(text)
    }
}

fn is_varchar_as_text(expr: &Expr) -> bool {
    expr.is_cast().is_some() && (expr.args[0].ty, expr.ty) == (Type::VARCHAR, Type::TEXT)
}

impl Test {
    fn words(self) -> &'static str {
        ["NULL", "NOT NULL", "TRUE", "NOT TRUE", "FALSE", "NOT FALSE"][self as usize]
    }
}
