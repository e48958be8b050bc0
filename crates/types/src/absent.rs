//! What PostgreSQL has and plimsoll lacks, so that using it is refused by name.

use crate::Type;

const TYPES: &str = "\
    anycompatiblemultirange anycompatiblenonarray anycompatiblerange anymultirange box circle \
    cstring datemultirange event_trigger gtsvector int4multirange int8multirange internal line \
    lseg nummultirange path polygon refcursor regcollation regconfig regdictionary regoper \
    regoperator trigger tsmultirange tsquery tstzmultirange tsvector xml";

const FUNCTIONS: &str = "\
    acldefault aclexplode area array_to_tsvector bound_box box cash_words center circle \
    col_description current_query currval cursor_to_xml database_to_xml datemultirange diagonal \
    diameter get_current_ts_config has_any_column_privilege has_column_privilege \
    has_database_privilege has_foreign_data_wrapper_privilege has_function_privilege \
    has_language_privilege has_largeobject_privilege has_parameter_privilege \
    has_schema_privilege has_sequence_privilege has_server_privilege has_table_privilege \
    has_tablespace_privilege has_type_privilege height inet_client_addr inet_client_port \
    inet_server_addr inet_server_port int4multirange int8multirange ishorizontal isvertical \
    json_to_tsvector jsonb_to_tsvector line lo_close lo_creat lo_create lo_export lo_from_bytea \
    lo_get lo_import lo_lseek lo_open lo_put lo_tell lo_truncate lo_unlink loread lowrite lseg \
    makeaclitem multirange mxid_age nummultirange obj_description oidvectortypes \
    phraseto_tsquery plainto_tsquery polygon query_to_xml radius \
    range_agg row_security_active setweight shobj_description slope system_user table_to_xml \
    to_ascii to_regclass to_regcollation to_regnamespace to_regoper to_regoperator to_regproc \
    to_regprocedure to_regrole to_regtype to_regtypemod to_tsquery to_tsvector ts_headline \
    ts_rank ts_rank_cd ts_rewrite ts_stat tsmultirange tstzmultirange unicode_assigned \
    unicode_version websearch_to_tsquery width xmlagg xmlcomment xmltext xpath xpath_exists";

/// Each without its leading `pg_`.
const SYSTEM_FUNCTIONS: &str = "\
    advisory_lock advisory_lock_shared advisory_unlock advisory_unlock_all \
    advisory_unlock_shared advisory_xact_lock advisory_xact_lock_shared \
    available_extension_versions available_extensions available_wal_summaries backup_start \
    backup_stop basetype blocking_pids cancel_backend char_to_encoding clear_attribute_stats \
    clear_relation_stats client_encoding collation_actual_version collation_for \
    collation_is_visible column_compression column_is_updatable column_size \
    column_toast_chunk_id conf_load_time config control_checkpoint control_init control_recovery \
    control_system conversion_is_visible copy_logical_replication_slot \
    copy_physical_replication_slot create_logical_replication_slot \
    create_physical_replication_slot create_restore_point current_logfile current_snapshot \
    current_wal_flush_lsn current_wal_insert_lsn current_wal_lsn current_xact_id \
    current_xact_id_if_assigned cursor database_collation_actual_version database_size \
    describe_object drop_replication_slot encoding_max_length encoding_to_char \
    event_trigger_ddl_commands event_trigger_dropped_objects event_trigger_table_rewrite_oid \
    event_trigger_table_rewrite_reason export_snapshot extension_config_dump \
    extension_update_paths filenode_relation function_is_visible get_acl get_aios \
    get_backend_memory_contexts get_catalog_foreign_keys get_constraintdef get_expr \
    get_function_arg_default get_function_arguments get_function_identity_arguments \
    get_function_result get_function_sqlbody get_functiondef get_indexdef get_keywords \
    get_loaded_modules get_multixact_members get_object_address get_partition_constraintdef \
    get_partkeydef get_publication_tables get_replica_identity_index get_replication_slots \
    get_ruledef get_sequence_data get_serial_sequence get_shmem_allocations \
    get_shmem_allocations_numa get_statisticsobjdef get_statisticsobjdef_columns \
    get_statisticsobjdef_expressions get_triggerdef get_userbyid get_viewdef get_wait_events \
    get_wal_replay_pause_state get_wal_resource_managers get_wal_summarizer_state has_role \
    hba_file_rules ident_file_mappings identify_object identify_object_as_address \
    import_system_collations index_column_has_property index_has_property indexam_has_property \
    indexam_progress_phasename indexes_size input_error_info input_is_valid is_in_recovery \
    is_other_temp_schema is_wal_replay_paused isolation_test_session_is_blocked jit_available \
    last_committed_xact last_wal_receive_lsn last_wal_replay_lsn last_xact_replay_timestamp \
    listening_channels lock_status log_backend_memory_contexts log_standby_snapshot \
    logical_emit_message logical_slot_get_binary_changes logical_slot_get_changes \
    logical_slot_peek_binary_changes logical_slot_peek_changes ls_archive_statusdir ls_dir \
    ls_logdir ls_logicalmapdir ls_logicalsnapdir ls_replslotdir ls_summariesdir ls_tmpdir \
    ls_waldir lsn mcv_list_items my_temp_schema nextoid notification_queue_usage notify \
    numa_available opclass_is_visible operator_is_visible opfamily_is_visible options_to_table \
    partition_ancestors partition_root partition_tree postmaster_start_time prepared_statement \
    prepared_xact promote read_binary_file read_file relation_filenode relation_filepath \
    relation_is_publishable relation_is_updatable relation_size reload_conf \
    replication_origin_advance replication_origin_create replication_origin_drop \
    replication_origin_oid replication_origin_progress replication_origin_session_is_setup \
    replication_origin_session_progress replication_origin_session_reset \
    replication_origin_session_setup replication_origin_xact_reset replication_origin_xact_setup \
    replication_slot_advance restore_attribute_stats restore_relation_stats rotate_logfile \
    safe_snapshot_blocking_pids sequence_last_value sequence_parameters settings_get_flags \
    show_all_file_settings show_all_settings show_replication_origin_status size_bytes \
    size_pretty sleep sleep_for sleep_until snapshot_xip snapshot_xmax snapshot_xmin \
    split_walfile_name stat_file statistics_obj_is_visible stop_making_pinned_objects switch_wal \
    sync_replication_slots table_is_visible table_size tablespace_databases tablespace_location \
    tablespace_size terminate_backend timezone_abbrevs_abbrevs timezone_abbrevs_zone \
    timezone_names total_relation_size trigger_depth try_advisory_lock try_advisory_lock_shared \
    try_advisory_xact_lock try_advisory_xact_lock_shared ts_config_is_visible ts_dict_is_visible \
    ts_parser_is_visible ts_template_is_visible type_is_visible typeof visible_in_snapshot \
    wal_lsn_diff wal_replay_pause wal_replay_resume wal_summary_contents walfile_name \
    walfile_name_offset xact_commit_timestamp xact_commit_timestamp_origin xact_status";

/// Operators, and overloads of functions that otherwise exist.
const OVERLOADS: &[(&str, &[Type])] = &[
    ("length", &[Type::BYTEA, Type::NAME]),
    ("like_escape", &[Type::BYTEA, Type::BYTEA]),
    ("+ - @>", &[Type::ACLITEM_ARRAY, Type::ACLITEM]),
    ("like notlike", &[Type::BYTEA, Type::BYTEA]),
    ("<^ >^", &[Type::POINT, Type::POINT]),
    ("@@", &[Type::TEXT, Type::TEXT]),
    ("json_populate_record json_populate_recordset", &[Type::ANY, Type::JSON, Type::BOOL]),
    ("*= *<> *< *<= *> *>=", &[Type::RECORD, Type::RECORD]),
];

fn listed(list: &str, name: &str) -> bool {
    list.split(' ').any(|word| word == name)
}

pub(crate) fn is_type(name: &str) -> bool {
    listed(TYPES, name)
}

/// For a name that nothing here or in the engine has.
pub(crate) fn is_function(name: &str) -> bool {
    match name.strip_prefix("pg_") {
        Some(rest) => rest.starts_with("stat_get_") || listed(SYSTEM_FUNCTIONS, rest),
        None => listed(FUNCTIONS, name),
    }
}

/// For a call that no overload fits.
pub(crate) fn is_overload(name: &str, args: &[Type]) -> bool {
    let fits = |(&arg, &declared): (&Type, &Type)| {
        declared == Type::ANY
            || crate::find_cast(arg, declared, crate::Coercion::Implicit).is_some()
    };
    OVERLOADS.iter().any(|(names, declared)| {
        listed(names, name) && declared.len() == args.len() && args.iter().zip(*declared).all(fits)
    })
}
