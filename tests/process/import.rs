//! The shell's `\import`.

use std::fs;

use crate::program::{Outcome, directory, run};

const TABLE: &str =
    "CREATE TABLE cargo (id serial, port_name text UNIQUE, tonnes int, price numeric,
    sailed date, note text, kilos int GENERATED ALWAYS AS (tonnes * 1000) STORED)";
const CLEAN: &str = "\
port_name,tonnes,price,sailed,note
Århus,1200,1234.5,2024-01-02,\"two,\nlines\"
Cork,-4,0.25,2024-03-25,
";

/// Imports each file, with its options, into an empty table. Returns what the table then held.
fn import(files: &[(Vec<u8>, &str)]) -> (Vec<String>, Outcome) {
    let (data, scripts) = (directory(), directory());
    let mut script = format!("{TABLE};\n\\set ON_ERROR_STOP off\n");
    for (number, (bytes, options)) in files.iter().enumerate() {
        let path = scripts.path().join(format!("{number}.csv"));
        fs::write(&path, bytes).unwrap();
        script += &format!("\\import '{}' cargo {options}\n", path.display());
        script += "DELETE FROM cargo RETURNING port_name, tonnes, price, sailed, note;\n\\echo =\n";
    }
    let outcome = run("shell", data.path(), &["--format=csv"], &script);
    (outcome.out.split_terminator("=\n").map(str::to_owned).collect(), outcome)
}

#[test]
fn a_file_as_people_save_it_loads_as_a_clean_one_does() {
    let german = "Fracht im März\r\n\r\nNOTE;Port Name;Tonnes;Price;Sailed;\r\n\
        \"two,\r\nlines\";Århus;1.200;1.234,5 €;02.01.2024;\r\n;;;;;\r\n;Cork;−4;0,25 €;25.03.2024;\r\n";
    let american = "\"port name\"\t\"tonnes\"\t\"price\"\t\"sailed\"\t\"note\"\t\"kilos\"\t\"ship\"\r\
        \"Århus\"\t\"1,200\"\t\"$1,234.5\"\t\"1/2/2024\"\t\"two,\rlines\"\t\"1\"\t\"Ada\"\r\
        \"Cork\"\t\"(4)\"\t\"0.25\"\t\"3/25/2024\"\t\"\"\t\"2\"\t\"Ida\"";
    let utf16 =
        |text: &str| "\u{feff}".encode_utf16().chain(text.encode_utf16()).collect::<Vec<_>>();
    let (_, rows) = CLEAN.split_once('\n').unwrap();
    let files = [
        (CLEAN.into(), ""),
        (
            format!("\u{feff}{}\n  \n", CLEAN.replace(",1", ", 1").replace("Cork", " Cork "))
                .into(),
            "",
        ),
        (german.into(), ""),
        (utf16(german).into_iter().flat_map(u16::to_be_bytes).collect(), ""),
        (utf16(american).into_iter().flat_map(u16::to_le_bytes).collect(), ""),
        (CLEAN.chars().map(|c| c as u8).collect(), "encoding=windows-1252"),
        (format!("{CLEAN}Total,1196,,,\n").into(), "footer=1"),
        (CLEAN.replace("25,\n", "25,NA\n").into(), "null=NA"),
        (
            CLEAN.replace("2024-01-02", "2/1/24").replace("2024-03-25", "25-Mar-24").into(),
            "dates=dmy",
        ),
        (rows.into(), "header=none columns=port_name,tonnes,price,sailed,note"),
    ];
    let (tables, outcome) = import(&files);
    assert_eq!(tables, vec![CLEAN; files.len()], "{}", outcome.err);
    outcome.success();
}

#[test]
fn a_doubtful_file_loads_nothing_and_the_message_says_why() {
    let cases: &[(&[u8], &str)] = &[
        (b"price;note\n1.234;a", r#""1.234" (line 2, column price) could be 1.234 or 1234"#),
        (
            b"price\n1,5\n2.5",
            r#""2.5" (line 3, column price) and "1,5" (line 2, column price) are"#,
        ),
        (b"price\n$1\n\xc2\xa32", "is not in the currency of those above it"),
        (b"sailed\n01/02/2024", "could be 2024-02-01 or 2024-01-02\nHINT:  Say dates=dmy"),
        (b"sailed\n25/12/24", "has no year of four digits"),
        (b"sailed\n45293", r#""45293" (line 2, column sailed) is a number, not a date"#),
        (b"note,tonnes\nNA,1\nb,NA", r#""NA" (line 2, column note) could be text, or NULL"#),
        (b"note,tonnes\na,1\nTotal,1", r#"the last row, "Total" at line 3, looks like a total"#),
        (
            b"note,tons\na,1",
            r#"has "tons", which the table lacks, and lacks the table's port_name"#,
        ),
        (b"note,Note\na,b", "two of the file's columns are both note"),
        (b",note\n0,a", r#"line 2 has "0" in column 1, which has no name"#),
        (
            b"note,port_name\na,\nb,c,",
            r#"line 3, which starts "b", has 3 values, but line 2 has 2"#,
        ),
        (b"tonnes,note\n1,\"a\n2,b", "the row at line 2 has a quote that is never closed"),
        (b"note\na\n\xc5rhus", "line 3 is not UTF-8 text"),
        (b"1,2\n3,4", "no header names any of the columns"),
        (b"", "the file is empty"),
        (b"T\n\nnote,tonnes\n\"a\nb\",1\n\nc,1.5", "line 7, column tonnes: invalid input syntax"),
        (b"port_name\na\n\na\nb", "line 4: duplicate key value"),
    ];
    let (tables, outcome) = import(&cases.iter().map(|it| (it.0.to_vec(), "")).collect::<Vec<_>>());
    assert_eq!(tables, vec!["port_name,tonnes,price,sailed,note\n"; cases.len()]);
    let messages: Vec<_> = outcome.err.split("ERROR:  nothing was imported").skip(1).collect();
    assert_eq!(messages.len(), cases.len(), "{}", outcome.err);
    for (message, (_, words)) in messages.iter().zip(cases) {
        assert!(message.contains(words), "{message}");
    }
}
