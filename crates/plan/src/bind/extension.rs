//! Finding the functions that an installed extension brings.

use plimsoll_base::{Error, Result};
use plimsoll_syntax::ast;
use plimsoll_types::{Function, Package};

use super::Binder;

impl Binder<'_> {
    /// Appends the overloads of `name`, and says whether it is a function of an extension.
    pub(super) fn extension_functions(
        &mut self,
        name: &ast::Name<'_>,
        found: &mut Vec<&'static Function>,
    ) -> Result<bool> {
        let Some(package) = Package::with_function(name.name) else { return Ok(false) };
        let is_built_in = package.repeats.contains(&name.name);
        if is_built_in && name.schema.is_none_or(|schema| schema == "pg_catalog") {
            return Ok(false);
        }
        let Some(installed) = self.work.planner.schema.extension(package.name)? else {
            return Ok(false);
        };
        let is_named = name.schema.map_or(installed.is_on_path, |it| it == installed.schema);
        // A database has an extension once, so stored text means it wherever it now is.
        if !is_named && self.stored_depth == 0 {
            return Ok(false);
        }
        found.extend(package.functions.iter().filter(|it| it.name == name.name));
        if found.is_empty() && !is_built_in {
            return Err(Error::unsupported(format_args!("function {}", name.name)).at(name.pos));
        }
        self.facts.mentions.push(installed.oid);
        self.note_function(name, package.name, installed.oid)?;
        Ok(true)
    }
}
