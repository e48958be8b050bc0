//! The names that result columns get when none is given.

use plimsoll_syntax::ast::{self, ExprKind as K};

pub(super) fn column_name<'a>(mut expr: &ast::Expr<'a>) -> &'a str {
    // The outermost cast or CASE names the column only if nothing inside it does.
    let mut fallback = None;
    loop {
        expr = match expr.kind {
            K::Column(name) => return name,
            K::QualifiedColumn(_, name) | K::Field(_, Some(name)) => return name.text,
            K::Star(Some(table)) => return table.name,
            K::Call(call) => return call.name.name,
            K::SessionValue(value, _) => return value.name(),
            K::Coalesce(_) => return "coalesce",
            K::Grouping(_) => return "grouping",
            K::Greatest(_) => return "greatest",
            K::Least(_) => return "least",
            K::NullIf(..) => return "nullif",
            K::Exists(_) => return "exists",
            K::Array(_) | K::ArrayQuery(_) => return "array",
            K::Row { .. } => return "row",
            K::MergeAction => return "merge_action",
            K::Json(call) if !matches!(call.function, ast::JsonFunction::Is(_)) => {
                return call.function.name();
            }
            K::Subquery(query) => match first_item(query) {
                Some(ast::SelectItem { alias: Some(alias), .. }) => return alias,
                Some(item) => {
                    fallback = None;
                    &item.expr
                }
                None => return "column1",
            },
            K::Subscript(it) => &it.operand,
            K::Collate(operand, _) => operand,
            K::Cast(operand, ty) => {
                fallback.get_or_insert(ty.name.name);
                operand
            }
            K::Case(case) => {
                let name = *fallback.get_or_insert("case");
                match &case.otherwise {
                    Some(otherwise) => otherwise,
                    None => return name,
                }
            }
            _ => return fallback.unwrap_or("?column?"),
        };
    }
}

fn first_item<'a>(mut query: &'a ast::Query<'a>) -> Option<&'a ast::SelectItem<'a>> {
    loop {
        match query.body {
            ast::QueryBody::Select(select) => return select.items.first(),
            ast::QueryBody::Values(_) => return None,
            ast::QueryBody::SetOperation { left, .. } => query = left,
        }
    }
}
