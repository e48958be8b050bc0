//! Collations. All sort by code point, and differ only in whether they know letters beyond ASCII's.

use plimsoll_base::{Error, Result, SqlState};
use plimsoll_catalog::{Column, oids};
use plimsoll_syntax::ast;
use plimsoll_types::{Function, Type, forms};

use super::form::{hole, holes, reference};
use super::provenance::{Letters, knows_only_ascii};
use super::{Binder, fail, located};
use crate::{Expr, Op, Slot, Spelling};

/// Whether a call's result may depend on which characters are letters.
fn minds_letters(function: &Function, args: &[Expr]) -> bool {
    let has_classes = |pattern: &Expr| {
        let text = pattern.unlabelled().as_const().map(|it| it.datum().str());
        text.is_none_or(|text| ["\\", "[:", "(?"].iter().any(|mark| text.contains(mark)))
    };
    match (function.name, args) {
        ("upper" | "lower" | "initcap" | "casefold" | "~~*" | "!~~*" | "~*" | "!~*", _) => true,
        ("~" | "!~" | "substring", [_, pattern, ..]) => {
            pattern.ty.is_collatable() && has_classes(pattern)
        }
        (name, [_, pattern, rest @ ..]) => {
            name.starts_with("regexp_") && (!rest.is_empty() || has_classes(pattern))
        }
        _ => false,
    }
}

impl Binder<'_> {
    pub(super) fn column_slot(&mut self, column: &Column) -> Result<Slot> {
        let slot = self.work.new_slot(column.ty)?;
        self.work.note_column(slot, column);
        Ok(slot)
    }

    pub(super) fn collate(
        &mut self,
        operand: &ast::Expr<'_>,
        name: &ast::Name<'_>,
        at: u32,
    ) -> Result<Expr> {
        let operand = self.expr(operand)?;
        if !operand.ty.is_collatable() && operand.ty != Type::UNKNOWN {
            let message = format!("collations are not supported by type {}", operand.ty);
            return Err(fail(SqlState::DATATYPE_MISMATCH, message, at));
        }
        let wanted = if name.name == "C.utf8" { "pg_c_utf8" } else { name.name };
        let Some(&(oid, known)) = oids::COLLATIONS.iter().find(|it| it.1 == wanted) else {
            return Err(Error::unsupported(format_args!("collation \"{name}\"")).at(at));
        };
        if knows_only_ascii(oid) {
            self.work.mind_letters();
        } else if !self.work.minds_letters() {
            return Ok(operand);
        }
        let operand = self.typed(operand)?;
        let (ty, typmod) = (operand.ty, operand.typmod);
        Ok(Expr::new(Op::Relabel(Spelling::Keyword(known)), [operand], ty).with_typmod(typmod))
    }

    /// Whether a call must take only ASCII's characters for letters.
    fn is_in_ascii(&self, function: &Function, args: &[Expr], at: u32) -> Result<bool> {
        if !self.work.minds_letters() || !minds_letters(function, args) {
            return Ok(false);
        }
        match self.work.strongest(args) {
            Letters::Lost => {
                Err(refusal("on a subquery's result, where the collation \"C\" is in use", at))
            }
            letters => Ok(matches!(letters, Letters::Ascii | Letters::NamedAscii)),
        }
    }

    /// For the calls that can work only with Unicode's letters.
    pub(super) fn refuse_ascii(&self, function: &Function, args: &[Expr], at: u32) -> Result<()> {
        match self.is_in_ascii(function, args, at)? {
            true => Err(refusal("of an array or a set under the collation \"C\"", at)),
            false => Ok(()),
        }
    }

    /// A call of a scalar function, under the collation of its arguments.
    pub(super) fn collated_call(
        &mut self,
        function: &'static Function,
        mut args: Vec<Expr>,
        ty: Type,
        at: u32,
    ) -> Result<Expr> {
        if !self.is_in_ascii(function, &args, at)? {
            return Ok(Expr::new(Op::Call(function, Spelling::Plain), args, ty).at(at));
        }
        let text = match function.is_operator() {
            true => format!("({} {} {})", hole(0), function.name, hole(1)),
            false => format!("{}({})", function.name, holes(0..args.len())),
        };
        args.push(reference(function)?);
        Ok(self.form(&forms::IN_ASCII, args, text, ty)?.at(at))
    }
}

fn refusal(circumstance: &str, at: u32) -> Error {
    located(Error::unsupported(format_args!("telling letters {circumstance}")), at)
}
