//! The names of functions' arguments, for calls that use them.

/// Each function's arguments in order. `=` gives a default, for an argument that a call may skip.
const NAMED: &[(&str, &str)] = &[
    ("array_sort", "array descending nulls_first"),
    ("json_array_elements json_array_elements_text json_each json_each_text", "from_json"),
    ("jsonb_array_elements jsonb_array_elements_text jsonb_each jsonb_each_text", "from_json"),
    ("json_object_agg jsonb_object_agg", "key value"),
    ("json_populate_record json_populate_recordset", "base from_json"),
    ("json_strip_nulls jsonb_strip_nulls", "target strip_in_arrays=f"),
    ("jsonb_insert", "jsonb_in path replacement insert_after=f"),
    (
        "jsonb_path_exists jsonb_path_match jsonb_path_query jsonb_path_query_array \
         jsonb_path_query_first jsonb_path_exists_tz jsonb_path_match_tz jsonb_path_query_tz \
         jsonb_path_query_array_tz jsonb_path_query_first_tz",
        "target path vars={} silent=f",
    ),
    ("jsonb_set", "jsonb_in path replacement create_if_missing=t"),
    (
        "jsonb_set_lax",
        "jsonb_in path replacement create_if_missing=t null_value_treatment=use_json_null",
    ),
    ("make_date", "year month day"),
    ("make_interval", "years=0 months=0 weeks=0 days=0 hours=0 mins=0 secs=0"),
    ("make_time", "hour min sec"),
    ("make_timestamp make_timestamptz", "year month mday hour min sec timezone"),
    ("parse_ident", "str strict=t"),
    ("pg_copy_logical_replication_slot", "src_slot_name dst_slot_name temporary plugin"),
    ("pg_create_logical_replication_slot", "slot_name plugin temporary=f twophase=f failover=f"),
    ("pg_input_error_info", "value type_name"),
    ("pg_replication_slot_advance", "slot_name upto_lsn"),
    ("pg_logical_emit_message", "transactional prefix message flush=f"),
    (
        "pg_logical_slot_get_changes pg_logical_slot_peek_changes \
         pg_logical_slot_get_binary_changes pg_logical_slot_peek_binary_changes",
        "slot_name upto_lsn upto_nchanges",
    ),
    ("pg_terminate_backend", "pid timeout=0"),
    ("random", "min max"),
    ("random_normal", "mean=0 stddev=1"),
    ("regexp_count", "string pattern start flags"),
    ("regexp_instr", "string pattern start N endoption flags subexpr"),
    (
        "regexp_like regexp_match regexp_matches regexp_split_to_array regexp_split_to_table",
        "string pattern flags",
    ),
    ("regexp_replace", "string pattern replacement flags"),
    ("regexp_replace", "string pattern replacement start N flags"),
    ("regexp_substr", "string pattern start N flags subexpr"),
    ("string_agg", "value delimiter"),
    ("uuidv7", "shift"),
];

/// Each way in which a function names its arguments: their names, and their defaults as text.
pub fn argument_names(
    function: &str,
) -> impl Iterator<Item = Vec<(&'static str, Option<&'static str>)>> {
    let argument = |it: &'static str| {
        it.split_once('=').map_or((it, None), |(name, default)| (name, Some(default)))
    };
    let ways = NAMED.iter().filter(move |it| it.0.split(' ').any(|name| name == function));
    ways.map(move |it| it.1.split(' ').map(argument).collect())
}
