//! The extensions that there are, and those that the database has installed.

use std::sync::Arc;

use plimsoll_base::Result;
use plimsoll_catalog::Extension;
use plimsoll_types::{Call, Datum, Function, Package, RowSource, Type};

use super::Each;
use crate::Backend;

pub(crate) static FUNCTIONS: &[Function] =
    &[Function::rows("pg_available_extensions", &[], Type::RECORD, |_, _| {
        Ok(Box::new(Available(Package::ALL.iter())))
    })
    .columns(&[("name", Type::NAME), ("default_version", Type::TEXT), ("comment", Type::TEXT)])
    .stable()];

struct Available(std::slice::Iter<'static, Package>);

impl RowSource for Available {
    fn next_row<'a>(&mut self, _: &Call<'a>, row: &mut [Datum<'a>]) -> Result<bool> {
        let Some(package) = self.0.next() else { return Ok(false) };
        row.copy_from_slice(&[package.name, package.version, package.comment].map(Datum::text));
        Ok(true)
    }
}

type Row = (&'static Package, Option<Arc<Extension>>);

fn each_available(backend: &Backend, visit: Each<'_, Row>) -> Result<()> {
    Package::ALL.iter().try_for_each(|package| {
        visit((package, backend.objects().find_extension(backend.database, package.name)?))
    })
}

fn each_installed(
    backend: &Backend,
    visit: Each<'_, (&'static Package, Arc<Extension>)>,
) -> Result<()> {
    each_available(backend, &mut |(package, it)| it.map_or(Ok(()), |it| visit((package, it))))
}

catalog!(PG_EXTENSION = "pg_extension"(3079), each_installed, |(package, it), _, _| {
    oid: OID = it.oid,
    extname: NAME = package.name,
    extowner: OID = it.owner,
    extnamespace: OID = it.schema,
    extrelocatable: BOOL = true,
    extversion: TEXT = package.version,
    extconfig: OID_ARRAY,
    extcondition: TEXT_ARRAY,
});

catalog!(PG_AVAILABLE_EXTENSIONS = "pg_available_extensions"(12081), each_available,
|(package, it), _, _| {
    name: NAME = package.name,
    default_version: TEXT = package.version,
    installed_version: TEXT = it.as_ref().map(|_| package.version),
    comment: TEXT = package.comment,
});
