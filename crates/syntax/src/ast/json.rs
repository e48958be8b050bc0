//! The standard's syntax for JSON. `value FORMAT JSON` arrives as a cast to `json`.

use super::{Call, Expr, Ident, TypeName};

#[derive(Clone, Copy, Debug)]
pub struct JsonCall<'a> {
    pub function: JsonFunction<'a>,
    /// For an object, keys and values by turns. For a search, the document and the path.
    pub args: &'a [Expr<'a>],
    pub returning: Option<&'a TypeName<'a>>,
    pub absent_on_null: bool,
    pub unique_keys: bool,
    pub passing: &'a [(Expr<'a>, Ident<'a>)],
    /// WITH WRAPPER, and whether it is conditional.
    pub wrapper: Option<bool>,
    pub omit_quotes: bool,
    pub on_empty: Option<JsonBehavior<'a>>,
    pub on_error: Option<JsonBehavior<'a>>,
}

#[derive(Clone, Copy, Debug)]
pub enum JsonFunction<'a> {
    Object,
    Array,
    /// JSON_OBJECTAGG or JSON_ARRAYAGG, as a call of the aggregate that makes `json`.
    Aggregate(&'a Call<'a>),
    /// `JSON(text)`.
    Parse,
    Scalar,
    Serialize,
    Exists,
    Value,
    Query,
    /// IS JSON, and which kind in upper case, or nothing.
    Is(&'static str),
}

impl JsonFunction<'_> {
    /// The keyword in lower case, which is also the name of its result column.
    pub fn name(self) -> &'static str {
        match self {
            Self::Object => "json_object",
            Self::Array => "json_array",
            Self::Aggregate(call) if call.args.len() == 1 => "json_arrayagg",
            Self::Aggregate(_) => "json_objectagg",
            Self::Parse => "json",
            Self::Scalar => "json_scalar",
            Self::Serialize => "json_serialize",
            Self::Exists => "json_exists",
            Self::Value => "json_value",
            Self::Query => "json_query",
            Self::Is(_) => "?column?",
        }
    }
}

/// What comes before ON EMPTY or ON ERROR.
#[derive(Clone, Copy, Debug)]
pub enum JsonBehavior<'a> {
    /// In upper case, such as `NULL`, `ERROR` or `EMPTY ARRAY`.
    Words(Ident<'a>),
    Default(&'a Expr<'a>),
}
