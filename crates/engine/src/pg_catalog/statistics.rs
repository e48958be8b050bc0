//! `pg_stats`. Its lists of values are the text of arrays, since a column here has one type.

use plimsoll_base::Result;
use plimsoll_catalog::{Column, ColumnStatistics, Table};
use plimsoll_types::{Call, Datum, Type, Value, array, to_text};

use super::{NULL, Scope, scope};
use crate::Backend;

type Analysed<'a> = (&'a Table, &'a Column, &'a ColumnStatistics);

fn each_column(
    backend: &Backend,
    scope: Scope<'_>,
    visit: &mut dyn FnMut(Analysed<'_>) -> Result<()>,
) -> Result<()> {
    scope::tables(backend, scope, &mut |table| {
        table.live_columns().try_for_each(|(id, column)| {
            if !backend.may_on_column(
                plimsoll_catalog::Rights::SELECT,
                table.into(),
                Some(id.attnum()),
            )? {
                return Ok(());
            }
            let found = backend.objects().statistics(table.oid, id)?;
            found.map_or(Ok(()), |statistics| visit((table, column, &statistics)))
        })
    })
}

fn real(number: f64) -> Datum<'static> {
    f64::from(number as f32).into()
}

fn list<'a, 'v>(
    call: Call<'a>,
    ty: Type,
    values: impl Iterator<Item = &'v Value>,
) -> Result<Datum<'a>> {
    let texts =
        values.map(|value| to_text(&call, ty, value.datum())).collect::<Result<Vec<_>>>()?;
    if texts.is_empty() {
        return Ok(NULL);
    }
    to_text(&call, Type::TEXT_ARRAY, array::build(call.arena, Type::TEXT, texts.into_iter())?)
}

catalog!(PG_STATS = "pg_stats"(12053), each_column[scope], |(table, column, it), backend, arena| {
    schemaname: NAME = table.schema_name.as_str(),
    tablename: NAME = table.name.as_str(),
    attname: NAME = column.name.as_str(),
    inherited: BOOL = false,
    null_frac: FLOAT4 = real(it.null_share),
    avg_width: INT4 = it.width as i32,
    n_distinct: FLOAT4 = real(it.distinct),
    most_common_vals: TEXT =
        list(Call::new(arena, backend), column.ty, it.common.iter().map(|common| &common.0))?,
    most_common_freqs: FLOAT4_ARRAY = match it.common.is_empty() {
        true => NULL,
        false => array::build(arena, Type::FLOAT4, it.common.iter().map(|common| real(common.1)))?,
    },
    histogram_bounds: TEXT = list(Call::new(arena, backend), column.ty, it.histogram.iter())?,
    correlation: FLOAT4 = it.correlation.map(real),
    most_common_elems: TEXT = NULL,
    most_common_elem_freqs: FLOAT4_ARRAY = NULL,
    elem_count_histogram: FLOAT4_ARRAY = NULL,
    range_length_histogram: TEXT = NULL,
    range_empty_frac: FLOAT4 = NULL,
    range_bounds_histogram: TEXT = NULL,
});
