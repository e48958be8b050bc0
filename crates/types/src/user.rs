//! The types that users define: what this crate must know of them, and their names.
//!
//! A [`Type`] holds only the oid, so its `Display` writes a placeholder. The session fills those of
//! an error in as the error leaves it; text that is a result goes through [`type_text`].

use std::sync::Arc;

use plimsoll_base::{Error, Oid, Result, SqlState};
use plimsoll_memory::Charge;
use serde::{Deserialize, Serialize};

use crate::enums::Label;
use crate::{Attribute, Context, Type, Typmod, format_type};

/// Stands on both sides of an oid. Unicode keeps this code point for a program's own use.
pub(crate) const PLACEHOLDER: char = '\u{FDD0}';

/// How many definitions a session keeps at hand.
const RECENT: usize = 32;

/// What the values of a user's type are.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Shape {
    /// In the order of their ranks.
    Enum(Vec<Label>),
    Composite(Vec<Attribute>),
    /// Values are those of this type, and have no other once they have passed the checks.
    Domain(Type, Typmod),
}

impl Shape {
    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        let labels =
            self.labels().iter().map(|it| 2 * size_of::<Label>() + it.name.len() + it.rank.len());
        labels
            .chain(self.attributes().iter().map(|it| 2 * size_of::<Attribute>() + it.name.len()))
            .sum()
    }

    /// An enum's labels.
    pub fn labels(&self) -> &[Label] {
        if let Self::Enum(labels) = self { labels } else { &[] }
    }

    /// A composite type's attributes.
    pub fn attributes(&self) -> &[Attribute] {
        if let Self::Composite(attributes) = self { attributes } else { &[] }
    }
}

/// A shape that is ready for use on every row.
pub(crate) struct Loaded {
    oid: Oid,
    pub shape: Shape,
    /// The places of an enum's labels, in the order of their names.
    pub by_name: Vec<u32>,
    _charge: Charge,
}

/// The definitions that a session has lately used, oldest first.
#[derive(Default)]
pub(crate) struct Recent {
    version: [u64; 2],
    types: Vec<Arc<Loaded>>,
}

pub(crate) fn load(context: &dyn Context, ty: Type) -> Result<Arc<Loaded>> {
    let (locals, version, oid) =
        (context.locals(), context.catalog_version(), ty.definition().unwrap_or(Oid::NONE));
    {
        let mut recent = locals.user_types.borrow_mut();
        if recent.version != version {
            *recent = Recent { version, types: Vec::new() };
        } else if let Some(found) = recent.types.iter().find(|it| it.oid == oid) {
            return Ok(found.clone());
        }
    }
    let mut _charge = Charge::new(locals.account());
    let shape = context.user_type(oid, &mut _charge)?.ok_or_else(|| {
        Error::new(SqlState::UNDEFINED_OBJECT, format!("type with OID {oid} does not exist"))
    })?;
    let labels = shape.labels();
    let mut by_name: Vec<_> = (0..labels.len() as u32).collect();
    by_name.sort_unstable_by_key(|&at| &labels[at as usize].name);
    let loaded = Arc::new(Loaded { oid, shape, by_name, _charge });
    let types = &mut locals.user_types.borrow_mut().types;
    if types.len() == RECENT {
        types.remove(0);
    }
    types.push(loaded.clone());
    Ok(loaded)
}

/// Stands for the name of the user's type that has this oid.
pub fn placeholder(oid: Oid) -> String {
    format!("{PLACEHOLDER}{oid}{PLACEHOLDER}")
}

/// A composite type's attributes. The caller charges for what it keeps.
pub fn attributes(context: &dyn Context, ty: Type) -> Result<Vec<Attribute>> {
    Ok(load(context, ty)?.shape.attributes().to_vec())
}

/// Replaces each placeholder in `text` by what `name` makes of its oid.
pub fn replace_types(text: &mut String, name: &mut dyn FnMut(Oid) -> Result<String>) -> Result<()> {
    if !text.contains(PLACEHOLDER) {
        return Ok(());
    }
    let (mut spelt, mut rest) = (String::new(), text.as_str());
    while let Some((before, after)) = rest.split_once(PLACEHOLDER) {
        spelt += before;
        let oid =
            after.split_once(PLACEHOLDER).and_then(|(oid, tail)| Some((oid.parse().ok()?, tail)));
        rest = match oid {
            Some((oid, tail)) => {
                spelt += &name(Oid(oid))?;
                tail
            }
            None => {
                spelt.push(PLACEHOLDER);
                after
            }
        };
    }
    *text = spelt + rest;
    Ok(())
}

/// Gives the users' types in `text` their names. One that is gone shows as its oid.
pub fn spell_types(context: &dyn Context, text: &mut String) -> Result<()> {
    replace_types(text, &mut |oid| {
        Ok(context.object_name(Type::REGTYPE, oid)?.unwrap_or_else(|| oid.to_string()))
    })
}

/// [`format_type`] for any type.
pub fn type_text(context: &dyn Context, ty: Type, typmod: Option<Typmod>) -> Result<String> {
    let mut text = format_type(ty, typmod);
    spell_types(context, &mut text).map(|()| text)
}
