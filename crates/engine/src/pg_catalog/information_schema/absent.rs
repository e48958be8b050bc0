//! The views of what plimsoll lacks, which are empty.

use crate::virtual_table::VirtualTable;

pub(crate) const EMPTY: &[VirtualTable] = empty! {
    check_constraint_routine_usage(13376) {
        constraint_catalog: NAME, constraint_schema: NAME, constraint_name: NAME,
        specific_catalog: NAME, specific_schema: NAME, specific_name: NAME
    }
    column_options(13623) {
        table_catalog: NAME, table_schema: NAME, table_name: NAME, column_name: NAME,
        option_name: NAME, option_value: VARCHAR
    }
    foreign_data_wrapper_options(13631) {
        foreign_data_wrapper_catalog: NAME, foreign_data_wrapper_name: NAME, option_name: NAME,
        option_value: VARCHAR
    }
    foreign_data_wrappers(13635) {
        foreign_data_wrapper_catalog: NAME, foreign_data_wrapper_name: NAME,
        authorization_identifier: NAME, library_name: VARCHAR,
        foreign_data_wrapper_language: VARCHAR
    }
    foreign_server_options(13643) {
        foreign_server_catalog: NAME, foreign_server_name: NAME, option_name: NAME,
        option_value: VARCHAR
    }
    foreign_servers(13647) {
        foreign_server_catalog: NAME, foreign_server_name: NAME, foreign_data_wrapper_catalog: NAME,
        foreign_data_wrapper_name: NAME, foreign_server_type: VARCHAR,
        foreign_server_version: VARCHAR, authorization_identifier: NAME
    }
    foreign_table_options(13656) {
        foreign_table_catalog: NAME, foreign_table_schema: NAME, foreign_table_name: NAME,
        option_name: NAME, option_value: VARCHAR
    }
    foreign_tables(13660) {
        foreign_table_catalog: NAME, foreign_table_schema: NAME, foreign_table_name: NAME,
        foreign_server_catalog: NAME, foreign_server_name: NAME
    }
    routine_column_usage(13468) {
        specific_catalog: NAME, specific_schema: NAME, specific_name: NAME, routine_catalog: NAME,
        routine_schema: NAME, routine_name: NAME, table_catalog: NAME, table_schema: NAME,
        table_name: NAME, column_name: NAME
    }
    routine_routine_usage(13482) {
        specific_catalog: NAME, specific_schema: NAME, specific_name: NAME, routine_catalog: NAME,
        routine_schema: NAME, routine_name: NAME
    }
    routine_sequence_usage(13487) {
        specific_catalog: NAME, specific_schema: NAME, specific_name: NAME, routine_catalog: NAME,
        routine_schema: NAME, routine_name: NAME, sequence_catalog: NAME, sequence_schema: NAME,
        sequence_name: NAME
    }
    routine_table_usage(13492) {
        specific_catalog: NAME, specific_schema: NAME, specific_name: NAME, routine_catalog: NAME,
        routine_schema: NAME, routine_name: NAME, table_catalog: NAME, table_schema: NAME,
        table_name: NAME
    }
    transforms(13550) {
        udt_catalog: NAME, udt_schema: NAME, udt_name: NAME, specific_catalog: NAME,
        specific_schema: NAME, specific_name: NAME, group_name: NAME, transform_type: VARCHAR
    }
    triggered_update_columns(13555) {
        trigger_catalog: NAME, trigger_schema: NAME, trigger_name: NAME, event_object_catalog: NAME,
        event_object_schema: NAME, event_object_table: NAME, event_object_column: NAME
    }
    triggers(13560) {
        trigger_catalog: NAME, trigger_schema: NAME, trigger_name: NAME,
        event_manipulation: VARCHAR, event_object_catalog: NAME, event_object_schema: NAME,
        event_object_table: NAME, action_order: INT4, action_condition: VARCHAR,
        action_statement: VARCHAR, action_orientation: VARCHAR, action_timing: VARCHAR,
        action_reference_old_table: NAME, action_reference_new_table: NAME,
        action_reference_old_row: NAME, action_reference_new_row: NAME, created: TIMESTAMPTZ
    }
    user_mapping_options(13669) {
        authorization_identifier: NAME, foreign_server_catalog: NAME, foreign_server_name: NAME,
        option_name: NAME, option_value: VARCHAR
    }
    user_mappings(13674) {
        authorization_identifier: NAME, foreign_server_catalog: NAME, foreign_server_name: NAME
    }
    view_routine_usage(13593) {
        table_catalog: NAME, table_schema: NAME, table_name: NAME, specific_catalog: NAME,
        specific_schema: NAME, specific_name: NAME
    }
};
