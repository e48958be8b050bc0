//! The catalogs of what plimsoll lacks. Clients join to them, so they exist, and are empty.

use crate::virtual_table::VirtualTable;

pub(super) const TABLES: &[VirtualTable] = empty! {
    pg_amop(2602) {
        oid: OID, amopfamily: OID, amoplefttype: OID, amoprighttype: OID, amopstrategy: INT2,
        amoppurpose: CHAR, amopopr: OID, amopmethod: OID, amopsortfamily: OID
    }
    pg_amproc(2603) {
        oid: OID, amprocfamily: OID, amproclefttype: OID, amprocrighttype: OID, amprocnum: INT2,
        amproc: REGPROC
    }
    pg_conversion(2607) {
        oid: OID, conname: NAME, connamespace: OID, conowner: OID, conforencoding: INT4,
        contoencoding: INT4, conproc: REGPROC, condefault: BOOL
    }
    pg_event_trigger(3466) {
        oid: OID, evtname: NAME, evtevent: NAME, evtowner: OID, evtfoid: OID, evtenabled: CHAR,
        evttags: TEXT_ARRAY
    }
    pg_foreign_data_wrapper(2328) {
        oid: OID, fdwname: NAME, fdwowner: OID, fdwhandler: OID, fdwvalidator: OID,
        fdwacl: ACLITEM_ARRAY, fdwoptions: TEXT_ARRAY
    }
    pg_foreign_server(1417) {
        oid: OID, srvname: NAME, srvowner: OID, srvfdw: OID, srvtype: TEXT, srvversion: TEXT,
        srvacl: ACLITEM_ARRAY, srvoptions: TEXT_ARRAY
    }
    pg_foreign_table(3118) {
        ftrelid: OID, ftserver: OID, ftoptions: TEXT_ARRAY
    }
    pg_inherits(2611) {
        inhrelid: OID, inhparent: OID, inhseqno: INT4, inhdetachpending: BOOL
    }
    pg_init_privs(3394) {
        objoid: OID, classoid: OID, objsubid: INT4, privtype: CHAR, initprivs: ACLITEM_ARRAY
    }
    pg_largeobject(2613) {
        loid: OID, pageno: INT4, data: BYTEA
    }
    pg_largeobject_metadata(2995) {
        oid: OID, lomowner: OID, lomacl: ACLITEM_ARRAY
    }
    pg_parameter_acl(6243) {
        oid: OID, parname: TEXT, paracl: ACLITEM_ARRAY
    }
    pg_partitioned_table(3350) {
        partrelid: OID, partstrat: CHAR, partnatts: INT2, partdefid: OID, partattrs: INT2VECTOR,
        partclass: OIDVECTOR, partcollation: OIDVECTOR, partexprs: PG_NODE_TREE
    }
    pg_policies(12018) {
        schemaname: NAME, tablename: NAME, policyname: NAME, permissive: TEXT, roles: NAME_ARRAY,
        cmd: TEXT, qual: TEXT, with_check: TEXT
    }
    pg_policy(3256) {
        oid: OID, polname: NAME, polrelid: OID, polcmd: CHAR, polpermissive: BOOL,
        polroles: OID_ARRAY, polqual: PG_NODE_TREE, polwithcheck: PG_NODE_TREE
    }
    pg_prepared_xacts(12090) {
        transaction: XID, gid: TEXT, prepared: TIMESTAMPTZ, owner: NAME, database: NAME
    }
    pg_publication(6104) {
        oid: OID, pubname: NAME, pubowner: OID, puballtables: BOOL, pubinsert: BOOL,
        pubupdate: BOOL, pubdelete: BOOL, pubtruncate: BOOL, pubviaroot: BOOL, pubgencols: CHAR
    }
    pg_publication_namespace(6237) {
        oid: OID, pnpubid: OID, pnnspid: OID
    }
    pg_publication_rel(6106) {
        oid: OID, prpubid: OID, prrelid: OID, prqual: PG_NODE_TREE, prattrs: INT2VECTOR
    }
    pg_publication_tables(12068) {
        pubname: NAME, schemaname: NAME, tablename: NAME, attnames: NAME_ARRAY, rowfilter: TEXT
    }
    pg_replication_origin(6000) {
        roident: OID, roname: TEXT
    }
    pg_rules(12023) {
        schemaname: NAME, tablename: NAME, rulename: NAME, definition: TEXT
    }
    pg_seclabel(3596) {
        objoid: OID, classoid: OID, objsubid: INT4, provider: TEXT, label: TEXT
    }
    pg_seclabels(12099) {
        objoid: OID, classoid: OID, objsubid: INT4, objtype: TEXT, objnamespace: OID, objname: TEXT,
        provider: TEXT, label: TEXT
    }
    pg_shdepend(1214) {
        dbid: OID, classid: OID, objid: OID, objsubid: INT4, refclassid: OID, refobjid: OID,
        deptype: CHAR
    }
    pg_shseclabel(3592) {
        objoid: OID, classoid: OID, provider: TEXT, label: TEXT
    }
    pg_stat_replication(12231) {
        pid: INT4, usesysid: OID, usename: NAME, application_name: TEXT, client_addr: INET,
        client_hostname: TEXT, client_port: INT4, backend_start: TIMESTAMPTZ, backend_xmin: XID,
        state: TEXT, sent_lsn: PG_LSN, write_lsn: PG_LSN, flush_lsn: PG_LSN, replay_lsn: PG_LSN,
        write_lag: INTERVAL, flush_lag: INTERVAL, replay_lag: INTERVAL, sync_priority: INT4,
        sync_state: TEXT, reply_time: TIMESTAMPTZ
    }
    pg_stat_subscription(12248) {
        subid: OID, subname: NAME, worker_type: TEXT, pid: INT4, leader_pid: INT4, relid: OID,
        received_lsn: PG_LSN, last_msg_send_time: TIMESTAMPTZ, last_msg_receipt_time: TIMESTAMPTZ,
        latest_end_lsn: PG_LSN, latest_end_time: TIMESTAMPTZ
    }
    pg_stat_user_functions(12279) {
        funcid: OID, schemaname: NAME, funcname: NAME, calls: INT8, total_time: FLOAT8,
        self_time: FLOAT8
    }
    pg_stat_wal_receiver(12240) {
        pid: INT4, status: TEXT, receive_start_lsn: PG_LSN, receive_start_tli: INT4,
        written_lsn: PG_LSN, flushed_lsn: PG_LSN, received_tli: INT4,
        last_msg_send_time: TIMESTAMPTZ, last_msg_receipt_time: TIMESTAMPTZ, latest_end_lsn: PG_LSN,
        latest_end_time: TIMESTAMPTZ, slot_name: TEXT, sender_host: TEXT, sender_port: INT4,
        conninfo: TEXT
    }
    pg_statistic_ext(3381) {
        oid: OID, stxrelid: OID, stxname: NAME, stxnamespace: OID, stxowner: OID,
        stxkeys: INT2VECTOR, stxstattarget: INT2, stxkind: CHAR_ARRAY, stxexprs: PG_NODE_TREE
    }
    pg_subscription(6100) {
        oid: OID, subdbid: OID, subskiplsn: PG_LSN, subname: NAME, subowner: OID, subenabled: BOOL,
        subbinary: BOOL, substream: CHAR, subtwophasestate: CHAR, subdisableonerr: BOOL,
        subpasswordrequired: BOOL, subrunasowner: BOOL, subfailover: BOOL, subconninfo: TEXT,
        subslotname: NAME, subsynccommit: TEXT, subpublications: TEXT_ARRAY, suborigin: TEXT
    }
    pg_subscription_rel(6102) {
        srsubid: OID, srrelid: OID, srsubstate: CHAR, srsublsn: PG_LSN
    }
    pg_transform(3576) {
        oid: OID, trftype: OID, trflang: OID, trffromsql: REGPROC, trftosql: REGPROC
    }
    pg_trigger(2620) {
        oid: OID, tgrelid: OID, tgparentid: OID, tgname: NAME, tgfoid: OID, tgtype: INT2,
        tgenabled: CHAR, tgisinternal: BOOL, tgconstrrelid: OID, tgconstrindid: OID,
        tgconstraint: OID, tgdeferrable: BOOL, tginitdeferred: BOOL, tgnargs: INT2,
        tgattr: INT2VECTOR, tgargs: BYTEA, tgqual: PG_NODE_TREE, tgoldtable: NAME, tgnewtable: NAME
    }
    pg_ts_config(3602) {
        oid: OID, cfgname: NAME, cfgnamespace: OID, cfgowner: OID, cfgparser: OID
    }
    pg_ts_config_map(3603) {
        mapcfg: OID, maptokentype: INT4, mapseqno: INT4, mapdict: OID
    }
    pg_ts_dict(3600) {
        oid: OID, dictname: NAME, dictnamespace: OID, dictowner: OID, dicttemplate: OID,
        dictinitoption: TEXT
    }
    pg_ts_parser(3601) {
        oid: OID, prsname: NAME, prsnamespace: OID, prsstart: REGPROC, prstoken: REGPROC,
        prsend: REGPROC, prsheadline: REGPROC, prslextype: REGPROC
    }
    pg_ts_template(3764) {
        oid: OID, tmplname: NAME, tmplnamespace: OID, tmplinit: REGPROC, tmpllexize: REGPROC
    }
    pg_user_mapping(1418) {
        oid: OID, umuser: OID, umserver: OID, umoptions: TEXT_ARRAY
    }
    pg_user_mappings(12338) {
        umid: OID, srvid: OID, srvname: NAME, umuser: OID, usename: NAME, umoptions: TEXT_ARRAY
    }
};
