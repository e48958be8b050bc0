//! TABLESAMPLE: a condition on a hash of each row's address, or of its page's number.

use std::hash::{DefaultHasher, Hash, Hasher};

use plimsoll_base::{Error, Result, SqlState};
use plimsoll_syntax::ast;
use plimsoll_types::{Datum, Function, Type};

use super::{Binder, Clause, fail, not_allowed, scope::Item, scope::ItemKind};
use crate::{Expr, JoinKind, Op, Spelling, logical::Rel};

/// The bits of a `tid` that give the row's place in its page.
const PLACE_BITS: u32 = 16;

/// Checks the percentage, and turns the seed into bits.
static SEED: Function =
    Function::scalar("sample_seed", &[Type::FLOAT4, Type::FLOAT8], Type::INT8, |_, args| {
        let (state, message) = match (args[0], args[1]) {
            (Datum::Null, _) => {
                (SqlState::INVALID_TABLESAMPLE_ARGUMENT, "TABLESAMPLE parameter cannot be null")
            }
            (_, Datum::Null) => (
                SqlState::INVALID_TABLESAMPLE_REPEAT,
                "TABLESAMPLE REPEATABLE parameter cannot be null",
            ),
            (percent, seed) if (0.0..=100.0).contains(&percent.float()) => {
                return Ok(Datum::Int((seed.float() + 0.0).to_bits() as i64));
            }
            _ => (
                SqlState::INVALID_TABLESAMPLE_ARGUMENT,
                "sample percentage must be between 0 and 100",
            ),
        };
        Err(Error::new(state, message))
    })
    .lenient()
    .volatile();

const ARGUMENTS: &[Type] = &[Type::TID, Type::FLOAT4, Type::INT8];

static METHODS: [Function; 2] = [
    Function::scalar("bernoulli", ARGUMENTS, Type::BOOL, |_, args| Ok(is_chosen(args, 0))),
    Function::scalar("system", ARGUMENTS, Type::BOOL, |_, args| Ok(is_chosen(args, PLACE_BITS))),
];

fn is_chosen(args: &[Datum<'_>], ignored_bits: u32) -> Datum<'static> {
    let mut hasher = DefaultHasher::new();
    (args[0].int() >> ignored_bits, args[2].int()).hash(&mut hasher);
    let share = f64::from(hasher.finish() as u32) / (f64::from(u32::MAX) + 1.0);
    (share * 100.0 < args[1].float()).into()
}

impl Binder<'_> {
    /// Leaves a sample of the rows of `rel`, which is what `item` names.
    pub(super) fn sample(
        &mut self,
        rel: Rel,
        item: &Item,
        sample: &ast::Sample<'_>,
        table_at: u32,
    ) -> Result<Rel> {
        let (name, at) = (&sample.method, sample.method.pos);
        let (ItemKind::Table(_), Some(address)) = (&item.kind, item.present) else {
            let message = "TABLESAMPLE clause can only be applied to tables and materialized views";
            return Err(not_allowed(message, table_at));
        };
        let is_ours = name.schema.is_none_or(|schema| schema == "pg_catalog");
        let Some(method) = METHODS.iter().find(|it| is_ours && it.name == name.name) else {
            let message = format!("tablesample method {name} does not exist");
            return Err(fail(SqlState::UNDEFINED_OBJECT, message, at));
        };
        let [percent] = sample.arguments else {
            let count = sample.arguments.len();
            let message = format!("tablesample method {name} requires 1 argument, not {count}");
            return Err(fail(SqlState::INVALID_TABLESAMPLE_ARGUMENT, message, at));
        };
        let (percent, seed) = self.within(Clause::FromFunction, |this| {
            let percent = this.expr(percent)?;
            let percent = this.require(percent, Type::FLOAT4, "TABLESAMPLE")?;
            let seed = match sample.seed {
                Some(seed) => this.expr(seed)?,
                None => {
                    let random = this.resolve(&ast::Name::system("random", at), Vec::new())?;
                    random.into_call(Spelling::Plain, at)
                }
            };
            Ok((percent, this.require(seed, Type::FLOAT8, "REPEATABLE")?))
        })?;
        let mut once = Vec::new();
        let percent = self.work.assign(percent, &mut once)?;
        let args = [self.work.read(percent), seed];
        let seed = Expr::new(Op::Call(&SEED, Spelling::Plain), args, Type::INT8);
        let seed = self.work.assign(seed, &mut once)?;
        let args = [address, percent, seed].map(|slot| self.work.read(slot));
        let chosen = Expr::new(Op::Call(method, Spelling::Plain), args, Type::BOOL);
        Ok(Rel::Unit.project(once).join(
            JoinKind::Inner,
            rel.filter(Some(chosen)),
            Expr::boolean(true),
        ))
    }
}
