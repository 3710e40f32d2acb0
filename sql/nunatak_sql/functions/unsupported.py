"""The functions that DuckDB has and Nunatak refuses, so that none is taken for a misspelling."""

from nunatak_sql.errors import NotSupportedError

_BY_NEED = {
    "the type BIT": "bit_position bitstring bitstring_agg get_bit set_bit",
    "the type ENUM": "enum_code enum_first enum_last enum_range enum_range_boundary",
    "the type TIMETZ": "get_current_time timetz_byte_comparable",
    "the type UHUGEINT": "md5_number",
    "the type UNION": "union_extract union_tag union_value",
    "collations": "icu_sort_key",
    "DuckDB's random numbers": "setseed",
    "sequences": "currval nextval",
    "types as values": "get_type make_type replace_type",
    "users and privileges": """
        current_role current_user has_any_column_privilege has_column_privilege
        has_database_privilege has_foreign_data_wrapper_privilege has_function_privilege
        has_language_privilege has_schema_privilege has_sequence_privilege has_server_privilege
        has_table_privilege has_tablespace_privilege pg_has_role session_user user
    """,
    "variables": "getvariable",
    "PostgreSQL's catalog": """
        col_description format_pg_type format_type inet_client_addr inet_client_port
        inet_server_addr inet_server_port map_to_pg_oid obj_description pg_collation_is_visible
        pg_conf_load_time pg_conversion_is_visible pg_function_is_visible pg_get_constraintdef
        pg_get_expr pg_get_viewdef pg_is_other_temp_schema pg_my_temp_schema pg_opclass_is_visible
        pg_operator_is_visible pg_opfamily_is_visible pg_postmaster_start_time pg_table_is_visible
        pg_ts_config_is_visible pg_ts_dict_is_visible pg_ts_parser_is_visible
        pg_ts_template_is_visible pg_type_is_visible shobj_description
    """,
    "DuckDB's internals": """
        combine create_sort_key current_connection_id current_query_id current_transaction_id
        finalize get_block_size json_deserialize_sql json_serialize_plan json_serialize_sql
        parse_duckdb_log_message remap_struct stats sum_no_overflow txid_current vector_type
        write_log
    """,
    "": """
        alias current_query current_schemas equi_width_bins in_search_path is_histogram_other_bin
        pg_sleep sleep_ms switch variant_bytes_to_variant
        variant_normalize variant_to_parquet_variant
    """,
}


def refuse_if_unsupported(name: str) -> None:
    for need, names in _BY_NEED.items():
        if name.lower() in names.split():
            reason = f", since it needs {need}" if need else ""
            raise NotSupportedError(f'The function "{name}" is not supported{reason}.')
