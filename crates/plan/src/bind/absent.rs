//! Telling a system relation that plimsoll lacks from a name that PostgreSQL would not know either.

use plimsoll_syntax::ast;

/// The relations in PostgreSQL 18's `pg_catalog`, without their `pg_`.
const CATALOGS: &str = "
    aggregate aios am amop amproc attrdef attribute auth_members authid
    available_extension_versions available_extensions backend_memory_contexts cast class
    collation config constraint conversion cursors database db_role_setting default_acl depend
    description enum event_trigger extension file_settings foreign_data_wrapper foreign_server
    foreign_table group hba_file_rules ident_file_mappings index indexes inherits init_privs
    language largeobject largeobject_metadata locks matviews namespace opclass operator opfamily
    parameter_acl partitioned_table policies policy prepared_statements prepared_xacts proc
    publication publication_namespace publication_rel publication_tables range
    replication_origin replication_origin_status replication_slots rewrite roles rules seclabel
    seclabels sequence sequences settings shadow shdepend shdescription shmem_allocations
    shmem_allocations_numa shseclabel stat_activity stat_all_indexes stat_all_tables
    stat_archiver stat_bgwriter stat_checkpointer stat_database stat_database_conflicts
    stat_gssapi stat_io stat_progress_analyze stat_progress_basebackup stat_progress_cluster
    stat_progress_copy stat_progress_create_index stat_progress_vacuum stat_recovery_prefetch
    stat_replication stat_replication_slots stat_slru stat_subscription
    stat_subscription_stats stat_sys_indexes stat_sys_tables stat_user_functions
    stat_user_indexes stat_user_tables stat_wal stat_wal_receiver stat_xact_all_tables
    stat_xact_sys_tables stat_xact_user_functions stat_xact_user_tables statio_all_indexes
    statio_all_sequences statio_all_tables statio_sys_indexes statio_sys_sequences
    statio_sys_tables statio_user_indexes statio_user_sequences statio_user_tables statistic
    statistic_ext statistic_ext_data stats stats_ext stats_ext_exprs subscription
    subscription_rel tables tablespace timezone_abbrevs timezone_names transform trigger
    ts_config ts_config_map ts_dict ts_parser ts_template type user user_mapping user_mappings
    views wait_events";

/// The views of `information_schema` that plimsoll lacks.
const STANDARD_VIEWS: &str = "
    collation_character_set_applicability data_type_privileges role_routine_grants
    role_udt_grants role_usage_grants routine_privileges sql_features sql_implementation_info
    sql_parts sql_sizing udt_privileges usage_privileges";

pub(super) fn is_system_relation(name: &ast::Name<'_>) -> bool {
    let is_listed = |rest| CATALOGS.split_whitespace().any(|known| known == rest);
    match name.schema {
        Some("information_schema") => STANDARD_VIEWS.split_whitespace().any(|it| it == name.name),
        Some("pg_catalog") | None => name.name.strip_prefix("pg_").is_some_and(is_listed),
        Some(_) => false,
    }
}
