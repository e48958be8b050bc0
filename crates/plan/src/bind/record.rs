//! Records: making them, taking them apart, and functions in FROM that return them.

use std::sync::Arc;

use plimsoll_base::{Error, Result, SqlState};
use plimsoll_memory::Arena;
use plimsoll_syntax::ast::{self, ExprKind as K};
use plimsoll_syntax::quote_identifier;
use plimsoll_types::{
    self as types, Attribute, Coercion, Datum, Function, Type, check_field_count, forms, record,
};

use super::call::Resolved;
use super::coerce::converts;
use super::form::{hole, holes, reference};
use super::scope::ItemColumn;
use super::{Binder, fail, located, syntax_error};
use crate::{Assignment, Expr, Op, SetCall, Spelling, Test, walk::NOWHERE};

/// The record, then the field's number.
static FIELD: Function = Function::scalar("record_field", &[Type::ANY], Type::ANY, |call, args| {
    match record::fields(args[0].bytes()).nth(args[1].int() as usize) {
        Some(field) if field.ty == call.result => Ok(field.value),
        _ => Err(Error::new(
            SqlState::DATATYPE_MISMATCH,
            "a record lacks a field that its query expects",
        )),
    }
})
.variadic();

/// The record, the field's new value, then its number.
static WITH_FIELD: Function =
    Function::scalar("record_set", &[Type::ANY], Type::ANY, |call, args| {
        let attributes = types::attributes(call.context, call.result)?;
        let fields = attributes.iter().zip(0..).scan(
            record::fields(args[0].bytes()),
            |old, (it, number)| {
                let old: Datum<'_> = old.next().map(|field| field.value).into();
                Some(record::Field {
                    name: &it.name,
                    ty: it.ty,
                    value: if number == args[2].int() { args[1] } else { old },
                })
            },
        );
        record::build(call.arena, fields)
    })
    .variadic()
    .lenient();

/// One field of a record whose form is known, in an expression that is never stored.
pub(super) fn field(record: Expr, index: usize, ty: Type) -> Expr {
    Expr::new(Op::Call(&FIELD, Spelling::Plain), [record, Expr::int4(index as i32)], ty)
}

/// The fields of a row constructor or a whole-row reference, or else the record back.
fn written_fields(mut record: Expr) -> Result<Vec<Expr>, Expr> {
    // An outer join's missing row is NULL as a whole, and so is each of its columns.
    if let (Op::Case, [_, row @ Expr { op: Op::Row(_), .. }, _], NOWHERE) =
        (&record.op, &mut *record.args, record.position)
    {
        record = row.take();
    }
    if let Op::Row(_) = record.op { Ok(record.args.into_vec()) } else { Err(record) }
}

impl Binder<'_> {
    /// The fields of a row constructor, with each `table.*` expanded.
    pub(super) fn row_fields(&mut self, fields: &[ast::Expr<'_>]) -> Result<Vec<Expr>> {
        let mut bound = Vec::new();
        for field in fields {
            match self.expansion(field)? {
                Some(columns) => bound.extend(columns.into_iter().map(|column| column.value)),
                None => bound.push(self.expr(field)?),
            }
        }
        Ok(bound)
    }

    pub(super) fn row(&mut self, fields: &[ast::Expr<'_>], at: u32) -> Result<Expr> {
        let fields = self.row_fields(fields)?;
        self.work.spend(fields.len() * 2 * size_of::<String>())?;
        let names = (1..=fields.len()).map(|number| format!("f{number}")).collect();
        let fields: Result<Vec<_>> = fields.into_iter().map(|it| self.typed(it)).collect();
        Ok(Expr::new(Op::Row(names), fields?, Type::RECORD).at(at))
    }

    /// IS NULL or IS NOT NULL, which of a record looks at each field.
    pub(super) fn null_test(&mut self, operand: Expr, test: Test) -> Expr {
        match written_fields(operand) {
            Ok(fields) => Expr::and(fields.into_iter().map(|field| field.is(test)).collect()),
            Err(whole) => whole.is(test),
        }
    }

    fn known_fields(&self, record: &Expr, name: &str, at: u32) -> Result<Arc<[Attribute]>> {
        let ty = record.ty;
        self.work.fields(record)?.filter(|_| ty.is_record()).ok_or_else(|| match (ty, name) {
            (Type::RECORD, _) => {
                located(Error::unsupported("selecting a field of a record of unknown form"), at)
            }
            (_, "*") => {
                fail(SqlState::WRONG_OBJECT_TYPE, format!("type {ty} is not composite"), NOWHERE)
            }
            _ => {
                let message = format!(
                    "column notation .{name} applied to type {ty}, which is not a composite type"
                );
                fail(SqlState::WRONG_OBJECT_TYPE, message, at)
            }
        })
    }

    fn nth_field(&mut self, record: Expr, index: usize, field: &Attribute) -> Result<Expr> {
        let text = format!("({}).{}", hole(0), quote_identifier(&field.name));
        Ok(self
            .form(&FIELD, vec![record, Expr::int4(index as i32)], text, field.ty)?
            .with_typmod(field.typmod))
    }

    pub(super) fn field(&mut self, record: &ast::Expr<'_>, name: &ast::Ident<'_>) -> Result<Expr> {
        let record = self.expr(record)?;
        let at = record.start();
        let fields = self.known_fields(&record, name, at)?;
        let Some(index) = fields.iter().position(|it| it.name == name.text) else {
            let message = match record.ty {
                Type::RECORD => format!("could not identify column \"{name}\" in record data type"),
                ty => format!("column \"{name}\" not found in data type {ty}"),
            };
            return Err(fail(SqlState::UNDEFINED_COLUMN, message, at));
        };
        match written_fields(record) {
            Ok(mut values) => Ok(values.swap_remove(index)),
            Err(record) => self.nth_field(record, index, &fields[index]),
        }
    }

    /// `(record).*`.
    pub(super) fn all_fields(
        &mut self,
        record: &ast::Expr<'_>,
        at: u32,
    ) -> Result<Vec<ItemColumn>> {
        let record = self.expr(record)?;
        let fields = self.known_fields(&record, "*", at)?;
        let values = written_fields(record).or_else(|record| {
            let field =
                |(index, it)| self.copy(&record).and_then(|copy| self.nth_field(copy, index, it));
            fields.iter().enumerate().map(field).collect()
        })?;
        let column = |(it, value): (&Attribute, _)| ItemColumn {
            name: it.name.clone(),
            value,
            origin: None,
        };
        Ok(fields.iter().zip(values).map(column).collect())
    }

    /// The record that `SET column.field = value` leaves.
    pub(super) fn set_field(
        &mut self,
        record: Expr,
        column: &ast::Ident<'_>,
        name: &str,
        value: Expr,
    ) -> Result<Expr> {
        let (ty, fields) = (record.ty, self.known_fields(&record, name, column.pos)?);
        let Some(index) = fields.iter().position(|it| it.name == name) else {
            let message = format!(
                "cannot assign to field \"{name}\" of column \"{column}\" because there is no such column in data type {ty}"
            );
            return Err(fail(SqlState::UNDEFINED_COLUMN, message, column.pos));
        };
        let Attribute { ty: wanted, typmod, .. } = fields[index];
        let value = self.assign_or(value, wanted, typmod, |found| {
            let message = format!(
                "subfield \"{name}\" is of type {wanted} but expression is of type {found}"
            );
            fail(SqlState::DATATYPE_MISMATCH, message, column.pos)
                .hint("You will need to rewrite or cast the expression.")
        })?;
        let text = format!("({}).{} := {}", hole(0), quote_identifier(name), hole(1));
        self.form(&WITH_FIELD, vec![record, value, Expr::int4(index as i32)], text, ty)
    }

    /// A value of the composite type `ty`, from those of its fields.
    pub(super) fn composite(
        &mut self,
        mut values: Vec<Expr>,
        ty: Type,
        context: Coercion,
        at: u32,
    ) -> Result<Expr> {
        let attributes = types::attributes(self.work.planner.schema.context(), ty)?;
        check_field_count(ty, values.len(), attributes.len()).map_err(|it| located(it, at))?;
        self.work
            .spend(attributes.iter().map(|it| 2 * size_of::<String>() + it.name.len()).sum())?;
        for (number, (value, it)) in (1..).zip(values.iter_mut().zip(&attributes)) {
            // A constructor has made text of its quoted literals, and of its parameters.
            let was_untyped =
                value.ty == Type::TEXT && matches!(value.op, Op::Const(_) | Op::Param(_));
            let allowed =
                if was_untyped { Coercion::Explicit } else { context.max(Coercion::Assignment) };
            if !converts(value.ty, it.ty, allowed) {
                return Err(fail(
                    SqlState::CANNOT_COERCE,
                    format!("cannot cast type record to {ty}"),
                    value.start(),
                )
                .detail(format!(
                    "Cannot cast type {} to {} in column {number}.",
                    value.ty, it.ty
                )));
            }
            let converted = self.convert(value.take(), it.ty, allowed)?;
            *value = self.fit(converted, it.ty, it.typmod, context)?;
        }
        let row = Expr::new(
            Op::Row(attributes.into_iter().map(|it| it.name).collect()),
            values,
            Type::RECORD,
        );
        Ok(Expr::new(Op::Relabel(Spelling::ExplicitCast), [row.at(at)], ty))
    }

    /// The attributes as an argument, for a function that must be told them.
    fn attribute_list(&mut self, attributes: &[Attribute]) -> Result<Expr> {
        let arena = Arena::new(self.work.planner.account);
        let list = Attribute::to_datum(attributes, &arena)?;
        self.work.spend(list.bytes().len())?;
        Ok(Expr::constant(list.to_value(), Type::BYTEA))
    }

    /// Tells a function that fills an anonymous record from JSON which fields that has.
    pub(super) fn tell_fields(&mut self, call: &mut Resolved, fields: &[Attribute]) -> Result<()> {
        if call.ty == Type::RECORD
            && call.function.name.starts_with("json")
            && call.function.name.contains("_record")
        {
            call.args.push(self.attribute_list(fields)?);
        }
        Ok(())
    }

    /// The columns of a function in FROM that returns records without naming its columns.
    pub(super) fn record_columns(
        &mut self,
        call: &Resolved,
        function: &ast::TableFunction<'_>,
    ) -> Result<Option<Arc<[Attribute]>>> {
        let (at, is_listed) = (function.call.pos, !function.columns.is_empty());
        let message = match call.ty {
            _ if !is_listed && (!call.ty.is_record() || !call.function.columns.is_empty()) => {
                return Ok(None);
            }
            Type::RECORD if call.function.columns.is_empty() => {
                return self.listed_columns(call, function).map(Some);
            }
            Type::RECORD => {
                "a column definition list is redundant for a function with OUT parameters"
            }
            ty if ty.is_composite() && !is_listed => return self.work.fields(&Expr::null(ty)),
            ty if ty.is_composite() => {
                "a column definition list is redundant for a function returning a named composite type"
            }
            _ => "a column definition list is only allowed for functions returning \"record\"",
        };
        Err(syntax_error(message, function.columns.first().map_or(at, |it| it.0.pos)))
    }

    fn listed_columns(
        &mut self,
        call: &Resolved,
        function: &ast::TableFunction<'_>,
    ) -> Result<Arc<[Attribute]>> {
        let mut listed: Vec<Attribute> = Vec::new();
        if function.columns.len() > 1600 {
            let message = "column definition lists can have at most 1600 entries";
            return Err(fail(SqlState::TOO_MANY_COLUMNS, message, function.columns[0].0.pos));
        }
        for (name, type_name) in function.columns {
            let (ty, typmod) = self.resolve_type(type_name)?;
            if listed.iter().any(|it| it.name == name.text) {
                let message = format!("column name \"{name}\" specified more than once");
                return Err(Error::new(SqlState::DUPLICATE_COLUMN, message));
            }
            listed.push(Attribute { name: name.text.into(), ty, typmod });
        }
        // A table's row has a named type in PostgreSQL, which needs no list.
        let of_table = |it: &Arc<[Attribute]>| it.first().is_some_and(|it| it.name != "f1");
        let inherited = call.args.first().map(|it| self.work.fields(it)).transpose()?.flatten();
        match inherited.filter(of_table) {
            _ if !listed.is_empty() => Ok(listed.into()),
            Some(fields) => Ok(fields),
            None => Err(syntax_error(
                "a column definition list is required for functions returning \"record\"",
                function.call.pos,
            )),
        }
    }

    /// A call in FROM that returns a set of records with these fields.
    pub(super) fn set_of_records(
        &mut self,
        mut call: Resolved,
        fields: &[Attribute],
    ) -> Result<SetCall> {
        self.tell_fields(&mut call, fields)?;
        let Resolved { function, mut args, ty } = call;
        let text = format!("{}({})", function.name, holes(0..function.args.len()));
        args.extend([self.attribute_list(fields)?, reference(function)?]);
        let args = self.form(&forms::COLUMNS, args, text, ty)?.args.into_vec();
        let columns = fields.iter().map(|it| self.work.new_slot(it.ty)).collect::<Result<_>>()?;
        Ok(SetCall { function: &forms::COLUMNS, args, ty, columns })
    }

    /// A call in FROM that returns one record: computes it once, and gives its fields.
    pub(super) fn spread(
        &mut self,
        mut call: Resolved,
        fields: Option<Arc<[Attribute]>>,
        assignments: &mut Vec<Assignment>,
        at: u32,
    ) -> Result<Vec<(Option<String>, Expr)>> {
        fields.iter().try_for_each(|fields| self.tell_fields(&mut call, fields))?;
        let mut record = call.into_call(Spelling::Plain, at);
        let fields = match fields {
            Some(fields) => {
                let (ty, args) = (record.ty, vec![record, self.attribute_list(&fields)?]);
                record = self.form(&forms::CHECKED_RECORD, args, hole(0), ty)?;
                fields
            }
            None => self.known_fields(&record, "*", at)?,
        };
        let slot = self.work.assign(record, assignments)?;
        let field = |(index, it): (usize, &Attribute)| {
            Ok((Some(it.name.clone()), self.nth_field(self.work.read(slot), index, it)?))
        };
        fields.iter().enumerate().map(field).collect()
    }

    /// `ROW(...)::name`, whose fields are read as the types that they are to have.
    pub(super) fn cast_row(
        &mut self,
        operand: &ast::Expr<'_>,
        ty: Type,
        at: u32,
    ) -> Result<Option<Expr>> {
        let (K::Row { fields, .. }, true) = (operand.kind, ty.is_composite()) else {
            return Ok(None);
        };
        let values = self.row_fields(fields)?;
        self.composite(values, ty, Coercion::Explicit, at).map(Some)
    }
}
