//! The views of functions, all of which are built in.

use plimsoll_base::Result;
use plimsoll_catalog::oids;
use plimsoll_types::{Function, Type, Volatility};

use super::columns::Shape;
use super::{database, yes_or_no};
use crate::Backend;
use crate::pg_catalog::procedures::{Procedure, each_procedure};

fn specific_name(it: &Procedure) -> String {
    format!("{}_{}", it.name, it.oid)
}

catalog!(ROUTINES = "routines"(13497), each_procedure, |it, backend, _| {
    specific_catalog: NAME = database(backend),
    specific_schema: NAME = oids::system_schema(it.schema()),
    specific_name: NAME = specific_name(&it).as_str(),
    routine_catalog: NAME = database(backend),
    routine_schema: NAME = oids::system_schema(it.schema()),
    routine_name: NAME = it.name.as_str(),
    routine_type: VARCHAR = (!it.is(Function::is_aggregate)).then_some("FUNCTION"),
    module_catalog: NAME, module_schema: NAME, module_name: NAME, udt_catalog: NAME,
    udt_schema: NAME, udt_name: NAME,
    data_type: VARCHAR = Shape::of(it.result()).data_type().as_str(),
    character_maximum_length: INT4, character_octet_length: INT4, character_set_catalog: NAME,
    character_set_schema: NAME, character_set_name: NAME, collation_catalog: NAME,
    collation_schema: NAME, collation_name: NAME, numeric_precision: INT4,
    numeric_precision_radix: INT4, numeric_scale: INT4, datetime_precision: INT4,
    interval_type: VARCHAR, interval_precision: INT4,
    type_udt_catalog: NAME = database(backend),
    type_udt_schema: NAME = "pg_catalog",
    type_udt_name: NAME = it.result().name(),
    scope_catalog: NAME, scope_schema: NAME, scope_name: NAME, maximum_cardinality: INT4,
    dtd_identifier: NAME = "0",
    routine_body: VARCHAR = "EXTERNAL",
    routine_definition: VARCHAR = it.name.as_str(),
    external_name: VARCHAR,
    external_language: VARCHAR = "INTERNAL",
    parameter_style: VARCHAR = "GENERAL",
    is_deterministic: VARCHAR = yes_or_no(it.is(|it| it.volatility == Volatility::Immutable)),
    sql_data_access: VARCHAR = "MODIFIES",
    is_null_call: VARCHAR = yes_or_no(it.is(|it| it.strict)),
    sql_path: VARCHAR,
    schema_level_routine: VARCHAR = "YES",
    max_dynamic_result_sets: INT4 = 0,
    is_user_defined_cast: VARCHAR, is_implicitly_invocable: VARCHAR,
    security_type: VARCHAR = "INVOKER",
    to_sql_specific_catalog: NAME, to_sql_specific_schema: NAME, to_sql_specific_name: NAME,
    as_locator: VARCHAR = "NO",
    created: TIMESTAMPTZ, last_altered: TIMESTAMPTZ, new_savepoint_level: VARCHAR,
    is_udt_dependent: VARCHAR = "NO",
    result_cast_from_data_type: VARCHAR, result_cast_as_locator: VARCHAR,
    result_cast_char_max_length: INT4, result_cast_char_octet_length: INT4,
    result_cast_char_set_catalog: NAME, result_cast_char_set_schema: NAME,
    result_cast_char_set_name: NAME, result_cast_collation_catalog: NAME,
    result_cast_collation_schema: NAME, result_cast_collation_name: NAME,
    result_cast_numeric_precision: INT4, result_cast_numeric_precision_radix: INT4,
    result_cast_numeric_scale: INT4, result_cast_datetime_precision: INT4,
    result_cast_interval_type: VARCHAR, result_cast_interval_precision: INT4,
    result_cast_type_udt_catalog: NAME, result_cast_type_udt_schema: NAME,
    result_cast_type_udt_name: NAME, result_cast_scope_catalog: NAME,
    result_cast_scope_schema: NAME, result_cast_scope_name: NAME,
    result_cast_maximum_cardinality: INT4, result_cast_dtd_identifier: NAME,
});

/// A function, and a parameter's number, mode, name and type.
type Parameter<'a> = (&'a Procedure, i32, (u8, &'static str, Type));

fn each_parameter(
    backend: &Backend,
    visit: &mut dyn FnMut(Parameter<'_>) -> Result<()>,
) -> Result<()> {
    each_procedure(backend, &mut |it| {
        (1..).zip(it.parameters()).try_for_each(|(number, facts)| visit((&it, number, facts)))
    })
}

catalog!(PARAMETERS = "parameters"(13454), each_parameter,
|(it, number, (mode, name, ty)), backend, _| {
    specific_catalog: NAME = database(backend),
    specific_schema: NAME = oids::system_schema(it.schema()),
    specific_name: NAME = specific_name(it).as_str(),
    ordinal_position: INT4 = number,
    parameter_mode: VARCHAR = if mode == b'o' { "OUT" } else { "IN" },
    is_result: VARCHAR = "NO",
    as_locator: VARCHAR = "NO",
    parameter_name: NAME = Some(name).filter(|it| !it.is_empty()),
    data_type: VARCHAR = Shape::of(ty).data_type().as_str(),
    character_maximum_length: INT4, character_octet_length: INT4, character_set_catalog: NAME,
    character_set_schema: NAME, character_set_name: NAME, collation_catalog: NAME,
    collation_schema: NAME, collation_name: NAME, numeric_precision: INT4,
    numeric_precision_radix: INT4, numeric_scale: INT4, datetime_precision: INT4,
    interval_type: VARCHAR, interval_precision: INT4,
    udt_catalog: NAME = database(backend),
    udt_schema: NAME = "pg_catalog",
    udt_name: NAME = ty.name(),
    scope_catalog: NAME, scope_schema: NAME, scope_name: NAME, maximum_cardinality: INT4,
    dtd_identifier: NAME = number.to_string().as_str(),
    parameter_default: VARCHAR,
});
