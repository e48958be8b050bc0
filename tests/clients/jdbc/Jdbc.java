import java.io.StringReader;
import java.io.StringWriter;
import java.math.BigDecimal;
import java.sql.BatchUpdateException;
import java.sql.Connection;
import java.sql.DatabaseMetaData;
import java.sql.DriverManager;
import java.sql.PreparedStatement;
import java.sql.ResultSet;
import java.sql.ResultSetMetaData;
import java.sql.SQLException;
import java.sql.Savepoint;
import java.sql.Statement;
import java.sql.Types;
import java.time.LocalDate;
import java.time.LocalDateTime;
import java.time.LocalTime;
import java.time.OffsetDateTime;
import java.util.ArrayList;
import java.util.List;
import java.util.Objects;
import java.util.UUID;
import org.postgresql.PGConnection;
import org.postgresql.copy.CopyManager;

/** The JDBC driver: statements, batches, cursors, and the metadata that tools and ORMs read. */
public class Jdbc {
    interface Test {
        void run(Connection db) throws Exception;
    }

    public static void main(String[] arguments) throws Exception {
        String url = "jdbc:postgresql://%s:%s/%s?reWriteBatchedInserts=true"
            .formatted(System.getenv("PGHOST"), System.getenv("PGPORT"), System.getenv("PGDATABASE"));
        List<Test> tests = List.of(
            Jdbc::values, Jdbc::batches, Jdbc::transactions, Jdbc::cursors, Jdbc::copy, Jdbc::results, Jdbc::catalog);
        int failed = 0;
        for (Test test : tests) {
            try (Connection db = DriverManager.getConnection(url, System.getenv("PGUSER"), null)) {
                db.createStatement().execute("""
                    DROP TABLE IF EXISTS crew, ships;
                    CREATE TABLE ships (
                        id serial PRIMARY KEY, name varchar(30) NOT NULL UNIQUE, tonnes numeric(8,2) DEFAULT 1);
                    CREATE TABLE crew (ship int REFERENCES ships ON DELETE CASCADE, name text);
                    COMMENT ON COLUMN ships.name IS 'As painted';
                    INSERT INTO ships (name) SELECT 'ship ' || n FROM generate_series(1, 50) n""");
                test.run(db);
            } catch (Exception | AssertionError failure) {
                failure.printStackTrace();
                failed++;
            }
        }
        System.exit(failed);
    }

    static void equal(Object got, Object want) {
        if (!Objects.deepEquals(got, want)) {
            throw new AssertionError("got " + got + ", want " + want);
        }
    }

    /** The named columns, with spaces between them and semicolons between rows. */
    static String read(ResultSet rows, String... columns) throws SQLException {
        List<String> lines = new ArrayList<>();
        while (rows.next()) {
            List<String> fields = new ArrayList<>();
            for (String column : columns) {
                fields.add(rows.getString(column));
            }
            lines.add(String.join(" ", fields));
        }
        return String.join("; ", lines);
    }

    static String value(Connection db, String query) throws SQLException {
        ResultSet rows = db.createStatement().executeQuery(query);
        return read(rows, rows.getMetaData().getColumnLabel(1));
    }

    /** From its fifth run a statement is prepared on the server, and its results come in binary. */
    static void values(Connection db) throws SQLException {
        List<Object> values = List.of(
            (short) 7, -1, Long.MAX_VALUE, 1.5f, 0.1, new BigDecimal("-10000.0500"), true, "Tromsø",
            UUID.randomUUID(), LocalDate.of(1912, 4, 15), LocalTime.of(2, 20, 0, 1000),
            LocalDateTime.of(2024, 2, 29, 12, 0), OffsetDateTime.parse("2025-01-01T00:00:00.5Z"));
        for (Object value : values) {
            try (PreparedStatement echo = db.prepareStatement("SELECT coalesce(?, NULL), ?::bytea, ?::int[]")) {
                for (int run = 0; run < 7; run++) {
                    echo.setObject(1, value);
                    echo.setBytes(2, new byte[] {0, -1});
                    echo.setArray(3, db.createArrayOf("int4", new Integer[] {run, null}));
                    ResultSet row = echo.executeQuery();
                    row.next();
                    equal(row.getObject(1, value.getClass()), value);
                    equal(row.getBytes(2), new byte[] {0, -1});
                    equal(row.getArray(3).getArray(), new Integer[] {run, null});
                }
            }
        }
        equal(value(db, "SELECT {fn ucase('a')} || {fn year({d '2020-02-03'})}"), "A2020");
    }

    static void batches(Connection db) throws SQLException {
        PreparedStatement launch = db.prepareStatement(
            "INSERT INTO ships (name, tonnes) VALUES (?, ?)", Statement.RETURN_GENERATED_KEYS);
        for (String name : List.of("Fram", "Gjøa")) {
            launch.setString(1, name);
            launch.setNull(2, Types.NUMERIC);
            launch.addBatch();
        }
        equal(launch.executeBatch(), new int[] {1, 1});
        equal(read(launch.getGeneratedKeys(), "id", "name"), "51 Fram; 52 Gjøa");

        PreparedStatement hire = db.prepareStatement("INSERT INTO crew VALUES (?, ?)");
        for (int n = 0; n < 1000; n++) {
            hire.setInt(1, n % 50 + 1);
            hire.setString(2, "hand " + n);
            hire.addBatch();
        }
        hire.executeBatch();
        hire.setInt(1, 99);
        hire.addBatch();
        try {
            hire.executeBatch();
            throw new AssertionError("there is no ship 99");
        } catch (BatchUpdateException refusal) {
            equal(refusal.getSQLState(), "23503");
        }
        equal(value(db, "SELECT count(DISTINCT name) FROM crew"), "1000");
    }

    static void transactions(Connection db) throws SQLException {
        db.setTransactionIsolation(Connection.TRANSACTION_REPEATABLE_READ);
        db.setClientInfo("ApplicationName", "purser");
        db.setSchema("public");
        db.setAutoCommit(false);
        equal(db.createStatement().executeUpdate("DELETE FROM ships WHERE id > 10"), 40);
        Savepoint savepoint = db.setSavepoint();
        db.createStatement().execute("DELETE FROM ships");
        db.rollback(savepoint);
        db.commit();
        db.setReadOnly(true);
        equal(value(db, "SELECT count(*) FROM ships"), "10");
        equal(value(db, "SHOW transaction_read_only"), "on");
        equal(db.getTransactionIsolation(), Connection.TRANSACTION_REPEATABLE_READ);
        equal(List.of(db.getSchema(), db.getClientInfo("ApplicationName"), db.isValid(60)),
            List.of("public", "purser", true));
    }

    static void cursors(Connection db) throws SQLException {
        db.setAutoCommit(false);
        Statement scan = db.createStatement(ResultSet.TYPE_FORWARD_ONLY, ResultSet.CONCUR_UPDATABLE);
        scan.setFetchSize(8);
        ResultSet ships = scan.executeQuery("SELECT id, tonnes FROM ships ORDER BY id");
        while (ships.next()) {
            ships.updateInt("tonnes", ships.getInt("id"));
            ships.updateRow();
        }
        equal(value(db, "SELECT sum(tonnes) FROM ships"), "1275.00");

        Statement sleep = db.createStatement();
        sleep.setQueryTimeout(1);
        try {
            sleep.execute("SELECT pg_sleep(60)");
            throw new AssertionError("the statement was not cancelled");
        } catch (SQLException cancelled) {
            equal(cancelled.getSQLState(), "57014");
        }
    }

    static void copy(Connection db) throws Exception {
        CopyManager copier = db.unwrap(PGConnection.class).getCopyAPI();
        equal(copier.copyIn("COPY crew FROM STDIN CSV", new StringReader("1,\"Nansen, F.\"\r\n2,\r\n")), 2L);
        StringWriter file = new StringWriter();
        copier.copyOut("COPY crew TO STDOUT", file);
        equal(file.toString(), "1\tNansen, F.\n2\t\\N\n");
    }

    static void results(Connection db) throws SQLException {
        PreparedStatement query = db.prepareStatement("SELECT id, name AS title, tonnes FROM ships WHERE tonnes > ?");
        equal(query.getParameterMetaData().getParameterTypeName(1), "numeric");
        ResultSetMetaData columns = query.getMetaData();
        equal(List.of(columns.isAutoIncrement(1), columns.getColumnTypeName(1)), List.of(true, "serial"));
        equal(List.of(columns.getTableName(2), columns.isNullable(2), columns.getPrecision(2)),
            List.of("ships", ResultSetMetaData.columnNoNulls, 30));
        equal(columns.getScale(3), 2);
    }

    static void catalog(Connection db) throws SQLException {
        DatabaseMetaData about = db.getMetaData();
        equal(List.of(about.getDatabaseMajorVersion(), about.getMaxTableNameLength()), List.of(18, 63));
        equal(about.getDefaultTransactionIsolation(), Connection.TRANSACTION_READ_COMMITTED);
        equal(read(about.getSchemas(), "TABLE_SCHEM"), "information_schema; pg_catalog; public");
        equal(read(about.getCatalogs(), "TABLE_CAT").contains(db.getCatalog()), true);
        equal(read(about.getTables(null, "public", "%", new String[] {"TABLE", "SEQUENCE"}), "TABLE_NAME"),
            "ships_id_seq; crew; ships");
        equal(read(about.getColumns(null, "public", "ships", "%"),
                "COLUMN_NAME", "TYPE_NAME", "COLUMN_SIZE", "IS_NULLABLE", "COLUMN_DEF", "REMARKS"),
            "id serial 10 NO nextval('ships_id_seq'::regclass) null; name varchar 30 NO null As painted; "
                + "tonnes numeric 8 YES 1 null");
        equal(read(about.getPrimaryKeys(null, "public", "ships"), "COLUMN_NAME", "PK_NAME"), "id ships_pkey");
        equal(read(about.getImportedKeys(null, "public", "crew"), "FKCOLUMN_NAME", "PKTABLE_NAME", "DELETE_RULE"),
            "ship ships " + DatabaseMetaData.importedKeyCascade);
        equal(read(about.getIndexInfo(null, "public", "ships", true, true), "INDEX_NAME", "COLUMN_NAME", "ASC_OR_DESC"),
            "ships_name_key name A; ships_pkey id A");
        equal(read(about.getBestRowIdentifier(null, "public", "ships", 0, false), "COLUMN_NAME"), "id");
        equal(read(about.getTypeInfo(), "TYPE_NAME", "DATA_TYPE").contains("int8 " + Types.BIGINT), true);
        equal(read(about.getTablePrivileges(null, "public", "crew"), "PRIVILEGE").contains("INSERT"), true);
        equal(read(about.getFunctions(null, "public", "%"), "FUNCTION_NAME"), "");
        equal(read(about.getProcedures(null, "public", "%"), "PROCEDURE_NAME"), "");
        equal(read(about.getUDTs(null, "public", "none", null), "TYPE_NAME"), "");
        equal(about.getSQLKeywords().contains("vacuum"), true);
    }
}
