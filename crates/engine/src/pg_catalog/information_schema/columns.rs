//! The views of columns, and how the standard describes a type.

use std::sync::Arc;

use plimsoll_base::{Oid, Result};
use plimsoll_catalog::{Column, Relation, Sequence, oids};
use plimsoll_types::{Datum, Function, Type, Typmod, format_type, record};

use super::relations::{Listed, each_listed};
use super::{database, yes_or_no};
use crate::Backend;
use crate::pg_catalog::Scope;
use crate::pg_catalog::classes::columns_of;
use crate::pg_catalog::definitions::expression;
use crate::pg_catalog::functions::stable;
use crate::pg_catalog::inquiries::writable_columns;
use crate::pg_catalog::names::schema_name;

/// A type with its modifier.
#[derive(Clone, Copy)]
pub(super) struct Shape(pub Type, pub Typmod);

impl Shape {
    pub fn of(ty: Type) -> Self {
        Self(ty, Typmod::NONE)
    }

    pub fn data_type(self) -> String {
        match self.0 {
            ty if ty.is_array() => "ARRAY".into(),
            ty if ty.oid() >= Oid::FIRST_USER => "USER-DEFINED".into(),
            ty => ty.to_string(),
        }
    }

    /// The type's schema and its name in the catalog.
    pub fn names(self, backend: &Backend) -> Result<(String, String)> {
        let Some((it, is_array)) = backend.local_type(self.0.oid())? else {
            return Ok(("pg_catalog".into(), self.0.name().into()));
        };
        let name = if is_array { it.array_name() } else { it.name.clone() };
        Ok((schema_name(backend, it.schema)?.unwrap_or_default(), name))
    }

    pub fn length(self) -> Option<i32> {
        match self.0.name() {
            "bpchar" | "varchar" => self.1.length().map(|it| it as i32),
            "bit" | "varbit" => Some(self.1.0).filter(|&bits| bits >= 0),
            _ => None,
        }
    }

    pub fn octets(self) -> Option<i32> {
        let is_text = matches!(self.0, Type::TEXT | Type::BPCHAR | Type::VARCHAR);
        is_text.then(|| self.length().map_or(1 << 30, |characters| 4 * characters))
    }

    pub fn precision(self) -> Option<i32> {
        match self.0 {
            Type::FLOAT4 => Some(24),
            Type::FLOAT8 => Some(53),
            Type::NUMERIC => self.1.precision_and_scale().map(|it| it.0),
            ty => ty.is_integer().then(|| 8 * i32::from(ty.length())),
        }
    }

    pub fn radix(self) -> Option<i32> {
        if self.0 == Type::NUMERIC { Some(10) } else { self.precision().map(|_| 2) }
    }

    pub fn scale(self) -> Option<i32> {
        match self.0 {
            Type::NUMERIC => self.1.length().map(|packed| packed as i32 & 0xFFFF),
            ty => ty.is_integer().then_some(0),
        }
    }

    pub fn fraction_digits(self) -> Option<i32> {
        match self.0.name() {
            "date" => Some(0),
            "time" | "timetz" | "timestamp" | "timestamptz" | "interval" => {
                Some((self.1.0 & 0xFFFF).min(6))
            }
            _ => None,
        }
    }

    pub fn interval_fields(self) -> Option<String> {
        let text = (self.0 == Type::INTERVAL).then(|| format_type(self.0, Some(self.1)))?;
        Some(text.strip_prefix("interval ")?.to_uppercase())
    }
}

macro_rules! fact {
    ($name:literal, $method:ident) => {
        stable($name, &[Type::OID, Type::INT4], Type::INT4, |_, args| {
            let typmod = Typmod(args[1].int() as i32);
            Ok(Type::from_oid(args[0].oid()).and_then(|ty| Shape(ty, typmod).$method()).into())
        })
    };
}

/// The helpers behind PostgreSQL's own views, which tools call too.
pub(crate) static HELPERS: &[Function] = &[
    fact!("_pg_char_max_length", length),
    fact!("_pg_char_octet_length", octets),
    fact!("_pg_datetime_precision", fraction_digits),
    fact!("_pg_numeric_precision", precision),
    fact!("_pg_numeric_precision_radix", radix),
    fact!("_pg_numeric_scale", scale),
    stable("_pg_truetypid", &[Type::RECORD, Type::RECORD], Type::OID, |_, args| {
        Ok(under_domain(args, "atttypid", "typbasetype"))
    }),
    stable("_pg_truetypmod", &[Type::RECORD, Type::RECORD], Type::INT4, |_, args| {
        Ok(under_domain(args, "atttypmod", "typtypmod"))
    }),
];

/// Of a row of `pg_attribute` and one of `pg_type`: the column's own fact, or its domain's.
fn under_domain<'a>(rows: &[Datum<'a>], own: &str, domains: &str) -> Datum<'a> {
    let field = |row: Datum<'a>, name| {
        record::fields(row.bytes()).find(|it| it.name == name).map(|it| it.value)
    };
    match field(rows[1], "typtype") == Some(b'd'.into()) {
        true => field(rows[1], domains).into(),
        false => field(rows[0], own).into(),
    }
}

#[derive(Clone, Copy)]
struct Placed<'a> {
    table: &'a Listed<'a>,
    number: i32,
    column: &'a Column,
    shape: Shape,
}

impl Placed<'_> {
    /// The default, or if `generated` the generation expression.
    fn value(self, backend: &Backend, generated: bool) -> Result<Option<String>> {
        match &self.column.default {
            Some(it) if self.column.generated == generated && self.column.identity.is_none() => {
                expression(backend, &it.sql, self.table.relation.oid(), false)
            }
            _ => Ok(None),
        }
    }

    fn identity(self, backend: &Backend) -> Result<Option<Arc<Sequence>>> {
        let Some(identity) = self.column.identity else { return Ok(None) };
        Ok(match backend.objects().relation(identity.sequence)? {
            Some(Relation::Sequence(sequence)) => Some(sequence),
            _ => None,
        })
    }

    fn identity_fact(
        self,
        backend: &Backend,
        fact: fn(&Sequence) -> i64,
    ) -> Result<Option<String>> {
        Ok(self.identity(backend)?.map(|it| fact(&it).to_string()))
    }

    /// The schema and the name of its domain.
    pub fn domain(self, backend: &Backend) -> Result<Option<(String, String)>> {
        let Some((it, _)) = backend.local_type(self.column.domain.unwrap_or(Oid::NONE))? else {
            return Ok(None);
        };
        Ok(schema_name(backend, it.schema)?.map(|schema| (schema, it.name.clone())))
    }

    fn collation(self) -> Option<&'static str> {
        let oid = crate::pg_catalog::collation_of(self.column.ty, self.column.collation);
        oids::COLLATIONS[1..].iter().find(|it| it.0 == oid).map(|it| it.1)
    }
}

type Visitor<'a> = &'a mut dyn FnMut(Placed<'_>) -> Result<()>;

fn each_column(backend: &Backend, scope: Scope<'_>, visit: Visitor<'_>) -> Result<()> {
    each_listed(backend, scope, &mut |table| {
        let columns = columns_of(backend, table.relation)?;
        (1..).zip(columns.iter()).filter(|it| !it.1.dropped).try_for_each(|(number, column)| {
            let (rights, on) = (plimsoll_catalog::Securable::Column.all(), table.relation.into());
            if !backend.acts_as(table.owner)?
                && !backend.may_on_column(rights, on, Some(number as i16))?
            {
                return Ok(());
            }
            visit(Placed { table, number, column, shape: Shape(column.ty, column.typmod) })
        })
    })
}

catalog!(COLUMNS = "columns"(13416), each_column[scope], |it, backend, _| {
    table_catalog: NAME = database(backend),
    table_schema: NAME = it.table.schema,
    table_name: NAME = it.table.relation.name(),
    column_name: NAME = it.column.name.as_str(),
    ordinal_position: INT4 = it.number,
    column_default: VARCHAR = it.value(backend, false)?.as_deref(),
    is_nullable: VARCHAR = yes_or_no(!it.column.not_null && !super::user_types::forbids_null(backend, it.column)?),
    data_type: VARCHAR = it.shape.data_type().as_str(),
    character_maximum_length: INT4 = it.shape.length(),
    character_octet_length: INT4 = it.shape.octets(),
    numeric_precision: INT4 = it.shape.precision(),
    numeric_precision_radix: INT4 = it.shape.radix(),
    numeric_scale: INT4 = it.shape.scale(),
    datetime_precision: INT4 = it.shape.fraction_digits(),
    interval_type: VARCHAR = it.shape.interval_fields().as_deref(),
    interval_precision: INT4,
    character_set_catalog: NAME, character_set_schema: NAME, character_set_name: NAME,
    collation_catalog: NAME = it.collation().map(|_| database(backend)),
    collation_schema: NAME = it.collation().map(|_| "pg_catalog"),
    collation_name: NAME = it.collation(),
    domain_catalog: NAME = it.column.domain.map(|_| database(backend)),
    domain_schema: NAME = it.domain(backend)?.map(|it| it.0).as_deref(),
    domain_name: NAME = it.domain(backend)?.map(|it| it.1).as_deref(),
    udt_catalog: NAME = database(backend),
    udt_schema: NAME = it.shape.names(backend)?.0.as_str(),
    udt_name: NAME = it.shape.names(backend)?.1.as_str(),
    scope_catalog: NAME, scope_schema: NAME, scope_name: NAME, maximum_cardinality: INT4,
    dtd_identifier: NAME = it.number.to_string().as_str(),
    is_self_referencing: VARCHAR = "NO",
    is_identity: VARCHAR = yes_or_no(it.column.identity.is_some()),
    identity_generation: VARCHAR =
        it.column.identity.map(|it| if it.always { "ALWAYS" } else { "BY DEFAULT" }),
    identity_start: VARCHAR = it.identity_fact(backend, |it| it.start)?.as_deref(),
    identity_increment: VARCHAR = it.identity_fact(backend, |it| it.increment)?.as_deref(),
    identity_maximum: VARCHAR = it.identity_fact(backend, |it| it.max)?.as_deref(),
    identity_minimum: VARCHAR = it.identity_fact(backend, |it| it.min)?.as_deref(),
    identity_cycle: VARCHAR = yes_or_no(it.identity(backend)?.is_some_and(|it| it.cycle)),
    is_generated: VARCHAR = if it.column.generated { "ALWAYS" } else { "NEVER" },
    generation_expression: VARCHAR = it.value(backend, true)?.as_deref(),
    is_updatable: VARCHAR = {
        let columns = writable_columns(backend, it.table.relation)?;
        yes_or_no(columns.is_some_and(|columns| columns[it.number as usize - 1]))
    },
});

catalog!(COLUMN_UDT_USAGE = "column_udt_usage"(13411), each_column[scope], |it, backend, _| {
    udt_catalog: NAME = database(backend),
    udt_schema: NAME = it.shape.names(backend)?.0.as_str(),
    udt_name: NAME = it.shape.names(backend)?.1.as_str(),
    table_catalog: NAME = database(backend),
    table_schema: NAME = it.table.schema,
    table_name: NAME = it.table.relation.name(),
    column_name: NAME = it.column.name.as_str(),
});

fn each_element(backend: &Backend, scope: Scope<'_>, visit: Visitor<'_>) -> Result<()> {
    each_column(backend, scope, &mut |it| {
        it.column.ty.element().map_or(Ok(()), |ty| visit(Placed { shape: Shape::of(ty), ..it }))
    })
}

catalog!(ELEMENT_TYPES = "element_types"(13613), each_element[scope], |it, backend, _| {
    object_catalog: NAME = database(backend),
    object_schema: NAME = it.table.schema,
    object_name: NAME = it.table.relation.name(),
    object_type: VARCHAR = "TABLE",
    collection_type_identifier: NAME = it.number.to_string().as_str(),
    data_type: VARCHAR = it.shape.data_type().as_str(),
    character_maximum_length: INT4, character_octet_length: INT4,
    character_set_catalog: NAME, character_set_schema: NAME, character_set_name: NAME,
    collation_catalog: NAME = it.collation().map(|_| database(backend)),
    collation_schema: NAME = it.collation().map(|_| "pg_catalog"),
    collation_name: NAME = it.collation(),
    numeric_precision: INT4, numeric_precision_radix: INT4, numeric_scale: INT4,
    datetime_precision: INT4, interval_type: VARCHAR, interval_precision: INT4,
    udt_catalog: NAME = database(backend),
    udt_schema: NAME = it.shape.names(backend)?.0.as_str(),
    udt_name: NAME = it.shape.names(backend)?.1.as_str(),
    scope_catalog: NAME, scope_schema: NAME, scope_name: NAME, maximum_cardinality: INT4,
    dtd_identifier: NAME = format!("a{}", it.number).as_str(),
});

/// A column with the name of one that it is computed from.
type PairVisitor<'a> = &'a mut dyn FnMut((Placed<'_>, &str)) -> Result<()>;

fn each_input(backend: &Backend, visit: PairVisitor<'_>) -> Result<()> {
    each_column(backend, Scope::All, &mut |it| {
        let mut inputs = it.column.default.iter().flat_map(|expr| &expr.columns);
        inputs.try_for_each(|id| {
            visit((it, &columns_of(backend, it.table.relation)?[id.index()].name))
        })
    })
}

catalog!(COLUMN_COLUMN_USAGE = "column_column_usage"(13396), each_input, |(it, input), backend, _| {
    table_catalog: NAME = database(backend),
    table_schema: NAME = it.table.schema,
    table_name: NAME = it.table.relation.name(),
    column_name: NAME = input,
    dependent_column: NAME = it.column.name.as_str(),
});

fn each_of_domain(backend: &Backend, visit: Visitor<'_>) -> Result<()> {
    each_column(backend, Scope::All, &mut |it| it.column.domain.map_or(Ok(()), |_| visit(it)))
}

catalog!(COLUMN_DOMAIN_USAGE = "column_domain_usage"(13401), each_of_domain, |it, backend, _| {
    domain_catalog: NAME = database(backend),
    domain_schema: NAME = it.domain(backend)?.map(|it| it.0).as_deref(),
    domain_name: NAME = it.domain(backend)?.map(|it| it.1).as_deref(),
    table_catalog: NAME = database(backend),
    table_schema: NAME = it.table.schema,
    table_name: NAME = it.table.relation.name(),
    column_name: NAME = it.column.name.as_str(),
});
