//! PostgreSQL 18's keywords and where each may serve as a name, as `pg_get_keywords()` has them.

/// Where a word may stand without quotes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Class {
    /// Wherever a name may.
    Unreserved,
    /// As a column or a table, but not as a function or a type.
    ColumnName,
    /// As a function or a type, but not as a column or a table.
    FunctionName,
    /// Only as a label.
    Reserved,
}

const UNRESERVED: &str = "
    abort absent absolute access action add admin after aggregate also alter always asensitive
    assertion assignment at atomic attach attribute backward before begin breadth by cache call
    called cascade cascaded catalog chain characteristics checkpoint class close cluster columns
    comment comments commit committed compression conditional configuration conflict connection
    constraints content continue conversion copy cost csv cube current cursor cycle data database
    day deallocate declare defaults deferred definer delete delimiter delimiters depends depth
    detach dictionary disable discard document domain double drop each empty enable encoding
    encrypted enforced enum error escape event exclude excluding exclusive execute explain
    expression extension external family filter finalize first following force format forward
    function functions generated global granted groups handler header hold hour identity if
    immediate immutable implicit import include including increment indent index indexes inherit
    inherits inline input insensitive insert instead invoker isolation keep key keys label
    language large last leakproof level listen load local location lock locked logged mapping
    match matched materialized maxvalue merge method minute minvalue mode month move name names
    nested new next nfc nfd nfkc nfkd no normalized nothing notify nowait nulls object objects of
    off oids old omit operator option options ordinality others over overriding owned owner
    parallel parameter parser partial partition passing password path period plan plans policy
    preceding prepare prepared preserve prior privileges procedural procedure procedures program
    publication quote quotes range read reassign recursive ref referencing refresh reindex
    relative release rename repeatable replace replica reset restart restrict return returns
    revoke role rollback rollup routine routines rows rule savepoint scalar schema schemas scroll
    search second security sequence sequences serializable server session set sets share show
    simple skip snapshot source sql stable standalone start statement statistics stdin stdout
    storage stored strict string strip subscription support sysid system tables tablespace target
    temp template temporary text ties transaction transform trigger truncate trusted type types
    uescape unbounded uncommitted unconditional unencrypted unknown unlisten unlogged until
    update vacuum valid validate validator value varying version view views virtual volatile
    whitespace within without work wrapper write xml year yes zone";

const COLUMN_NAME: &str = "
    between bigint bit boolean char character coalesce dec decimal exists extract float greatest
    grouping inout int integer interval json json_array json_arrayagg json_exists json_object
    json_objectagg json_query json_scalar json_serialize json_table json_value least merge_action
    national nchar none normalize nullif numeric out overlay position precision real row setof
    smallint substring time timestamp treat trim values varchar xmlattributes xmlconcat
    xmlelement xmlexists xmlforest xmlnamespaces xmlparse xmlpi xmlroot xmlserialize xmltable";

const FUNCTION_NAME: &str = "
    authorization binary collation concurrently cross current_schema freeze full ilike inner is
    isnull join left like natural notnull outer overlaps right similar tablesample verbose";

const RESERVED: &str = "
    all analyse analyze and any array as asc asymmetric both case cast check collate column
    constraint create current_catalog current_date current_role current_time current_timestamp
    current_user default deferrable desc distinct do else end except false fetch for foreign from
    grant group having in initially intersect into lateral leading limit localtime localtimestamp
    not null offset on only or order placing primary references returning select session_user
    some symmetric system_user table then to trailing true union unique user using variadic when
    where window with";

/// Keywords that label a result column only after AS.
const NEEDS_AS: &str = "
    array as char character create day except fetch filter for from grant group having hour
    intersect into isnull limit minute month notnull offset on order over overlaps precision
    returning second to union varying where window with within without year";

const LONGEST: usize = "current_timestamp".len();
const SLOTS: usize = 2048;
type Table = [(&'static str, Class); SLOTS];

/// Open addressing; a free slot holds the empty word.
static TABLE: Table = {
    let mut table = [("", Class::Unreserved); SLOTS];
    insert_all(&mut table, UNRESERVED, Class::Unreserved);
    insert_all(&mut table, COLUMN_NAME, Class::ColumnName);
    insert_all(&mut table, FUNCTION_NAME, Class::FunctionName);
    insert_all(&mut table, RESERVED, Class::Reserved);
    table
};

const fn home_slot(word: &[u8]) -> usize {
    let (mut hash, mut i) = (0usize, 0);
    while i < word.len() {
        hash = hash.wrapping_mul(31).wrapping_add(word[i].to_ascii_lowercase() as usize);
        i += 1;
    }
    hash % SLOTS
}

const fn insert_all(table: &mut Table, mut words: &'static str, class: Class) {
    while !words.is_empty() {
        words = words.trim_ascii_start();
        let mut len = 0;
        while len < words.len() && !words.as_bytes()[len].is_ascii_whitespace() {
            len += 1;
        }
        assert!(len <= LONGEST);
        let (word, rest) = words.split_at(len);
        let mut slot = home_slot(word.as_bytes());
        while !table[slot].0.is_empty() {
            slot = (slot + 1) % SLOTS;
        }
        table[slot] = (word, class);
        words = rest;
    }
}

/// The keyword that `word` spells in any case, in lower case.
pub fn lookup(word: &str) -> Option<(&'static str, Class)> {
    if word.len() > LONGEST {
        return None;
    }
    let mut slot = home_slot(word.as_bytes());
    while !TABLE[slot].0.is_empty() {
        if TABLE[slot].0.eq_ignore_ascii_case(word) {
            return Some(TABLE[slot]);
        }
        slot = (slot + 1) % SLOTS;
    }
    None
}

/// Every keyword, in alphabetical order.
pub fn all() -> Vec<(&'static str, Class)> {
    let mut words: Vec<_> = TABLE.iter().copied().filter(|it| !it.0.is_empty()).collect();
    words.sort_unstable_by_key(|it| it.0);
    words
}

pub fn needs_as(keyword: &str) -> bool {
    !keyword.is_empty() && NEEDS_AS.split_ascii_whitespace().any(|word| word == keyword)
}
