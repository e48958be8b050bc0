//! What PostgreSQL has and plimsoll lacks, so that using it is refused by name.

const TYPES: &str = "anycompatiblemultirange anycompatiblenonarray anycompatiblerange anyenum \
    anymultirange anyrange bit box circle cstring datemultirange daterange event_trigger gtsvector \
    int4multirange int4range int8multirange int8range internal jsonpath line lseg macaddr macaddr8 \
    money nummultirange numrange path polygon refcursor regcollation regconfig regdictionary \
    regoper regoperator timetz trigger tsmultirange tsquery tsrange tstzmultirange tstzrange \
    tsvector varbit xml";

pub(crate) fn is_type(name: &str) -> bool {
    TYPES.split(' ').any(|absent| absent == name)
}
