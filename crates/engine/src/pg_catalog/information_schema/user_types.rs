//! The views of domains and composite types.

use plimsoll_base::{Oid, Result};
use plimsoll_catalog::{Column, UserType};
use plimsoll_types::Attribute;

use super::columns::Shape;
use super::database;
use crate::Backend;
use crate::pg_catalog::names::schema_name;
use crate::pg_catalog::user_types::default_text;

type Visitor<'a, T> = &'a mut dyn FnMut((&UserType, T)) -> Result<()>;

/// Whether a column's domain is NOT NULL.
pub(super) fn forbids_null(backend: &Backend, column: &Column) -> Result<bool> {
    let domain = backend.local_type(column.domain.unwrap_or(Oid::NONE))?;
    Ok(domain.is_some_and(|it| it.0.rules.not_null().is_some()))
}

fn each_domain(backend: &Backend, visit: Visitor<'_, Shape>) -> Result<()> {
    backend.each_user_type(&mut |it| {
        if it.is_domain() { visit((it, Shape(it.ty(), it.typmod()))) } else { Ok(()) }
    })
}

/// Gives the constraint's name.
fn each_constraint(
    backend: &Backend,
    visit: &mut dyn FnMut((&UserType, &str)) -> Result<()>,
) -> Result<()> {
    backend.each_user_type(&mut |it| {
        it.rules.constraints.iter().try_for_each(|one| visit((it, &one.name)))
    })
}

fn each_composite(backend: &Backend, visit: Visitor<'_, ()>) -> Result<()> {
    backend.each_user_type(&mut |it| it.relation().map_or(Ok(()), |_| visit((it, ()))))
}

/// Gives the attribute's number, its name and its type.
type AttributeVisitor<'a> = &'a mut dyn FnMut((&UserType, i32, &str, Shape)) -> Result<()>;

fn each_attribute(backend: &Backend, visit: AttributeVisitor<'_>) -> Result<()> {
    backend.each_user_type(&mut |it| {
        let mut numbered = (1..).zip(it.shape.attributes());
        numbered.try_for_each(|(number, Attribute { name, ty, typmod })| {
            visit((it, number, name, Shape(*ty, *typmod)))
        })
    })
}

catalog!(DOMAINS = "domains"(13440), each_domain, |(it, shape), backend, _| {
    domain_catalog: NAME = database(backend),
    domain_schema: NAME = schema_name(backend, it.schema)?.as_deref(),
    domain_name: NAME = it.name.as_str(),
    data_type: VARCHAR = shape.data_type().as_str(),
    character_maximum_length: INT4 = shape.length(),
    character_octet_length: INT4 = shape.octets(),
    character_set_catalog: NAME,
    character_set_schema: NAME,
    character_set_name: NAME,
    collation_catalog: NAME,
    collation_schema: NAME,
    collation_name: NAME,
    numeric_precision: INT4 = shape.precision(),
    numeric_precision_radix: INT4 = shape.radix(),
    numeric_scale: INT4 = shape.scale(),
    datetime_precision: INT4 = shape.fraction_digits(),
    interval_type: VARCHAR = shape.interval_fields().as_deref(),
    interval_precision: INT4,
    domain_default: VARCHAR = default_text(backend, Some(it))?.as_deref(),
    udt_catalog: NAME = database(backend),
    udt_schema: NAME = shape.names(backend)?.0.as_str(),
    udt_name: NAME = shape.names(backend)?.1.as_str(),
    scope_catalog: NAME,
    scope_schema: NAME,
    scope_name: NAME,
    maximum_cardinality: INT4,
    dtd_identifier: NAME = "1",
});

catalog!(DOMAIN_UDT_USAGE = "domain_udt_usage"(13436), each_domain, |(it, shape), backend, _| {
    udt_catalog: NAME = database(backend),
    udt_schema: NAME = shape.names(backend)?.0.as_str(),
    udt_name: NAME = shape.names(backend)?.1.as_str(),
    domain_catalog: NAME = database(backend),
    domain_schema: NAME = schema_name(backend, it.schema)?.as_deref(),
    domain_name: NAME = it.name.as_str(),
});

catalog!(DOMAIN_CONSTRAINTS = "domain_constraints"(13431), each_constraint, |(it, name), backend, _| {
    constraint_catalog: NAME = database(backend),
    constraint_schema: NAME = schema_name(backend, it.schema)?.as_deref(),
    constraint_name: NAME = name,
    domain_catalog: NAME = database(backend),
    domain_schema: NAME = schema_name(backend, it.schema)?.as_deref(),
    domain_name: NAME = it.name.as_str(),
    is_deferrable: VARCHAR = "NO",
    initially_deferred: VARCHAR = "NO",
});

catalog!(ATTRIBUTES = "attributes"(13366), each_attribute, |(it, number, name, shape), backend, _| {
    udt_catalog: NAME = database(backend),
    udt_schema: NAME = schema_name(backend, it.schema)?.as_deref(),
    udt_name: NAME = it.name.as_str(),
    attribute_name: NAME = name,
    ordinal_position: INT4 = number,
    attribute_default: VARCHAR,
    is_nullable: VARCHAR = "YES",
    data_type: VARCHAR = shape.data_type().as_str(),
    character_maximum_length: INT4 = shape.length(),
    character_octet_length: INT4 = shape.octets(),
    character_set_catalog: NAME,
    character_set_schema: NAME,
    character_set_name: NAME,
    collation_catalog: NAME,
    collation_schema: NAME,
    collation_name: NAME,
    numeric_precision: INT4 = shape.precision(),
    numeric_precision_radix: INT4 = shape.radix(),
    numeric_scale: INT4 = shape.scale(),
    datetime_precision: INT4 = shape.fraction_digits(),
    interval_type: VARCHAR = shape.interval_fields().as_deref(),
    interval_precision: INT4,
    attribute_udt_catalog: NAME = database(backend),
    attribute_udt_schema: NAME = shape.names(backend)?.0.as_str(),
    attribute_udt_name: NAME = shape.names(backend)?.1.as_str(),
    scope_catalog: NAME,
    scope_schema: NAME,
    scope_name: NAME,
    maximum_cardinality: INT4,
    dtd_identifier: NAME = number.to_string().as_str(),
    is_derived_reference_attribute: VARCHAR = "NO",
});

catalog!(USER_DEFINED_TYPES = "user_defined_types"(13583), each_composite, |(it, ()), backend, _| {
    user_defined_type_catalog: NAME = database(backend),
    user_defined_type_schema: NAME = schema_name(backend, it.schema)?.as_deref(),
    user_defined_type_name: NAME = it.name.as_str(),
    user_defined_type_category: VARCHAR = "STRUCTURED",
    is_instantiable: VARCHAR = "YES",
    is_final: VARCHAR,
    ordering_form: VARCHAR,
    ordering_category: VARCHAR,
    ordering_routine_catalog: NAME,
    ordering_routine_schema: NAME,
    ordering_routine_name: NAME,
    reference_type: VARCHAR,
    data_type: VARCHAR,
    character_maximum_length: INT4,
    character_octet_length: INT4,
    character_set_catalog: NAME,
    character_set_schema: NAME,
    character_set_name: NAME,
    collation_catalog: NAME,
    collation_schema: NAME,
    collation_name: NAME,
    numeric_precision: INT4,
    numeric_precision_radix: INT4,
    numeric_scale: INT4,
    datetime_precision: INT4,
    interval_type: VARCHAR,
    interval_precision: INT4,
    source_dtd_identifier: NAME,
    ref_dtd_identifier: NAME,
});
