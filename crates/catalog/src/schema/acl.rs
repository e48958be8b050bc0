//! Privileges, and the lists that say who gave which to whom.

use std::ops::{BitAnd, BitOr, Sub};

use plimsoll_base::Oid;
use serde::{Deserialize, Serialize};

use super::roles::PUBLIC;

/// Each privilege's letter in an `aclitem`, and its name. Its place is its bit.
const NAMES: [(u8, &str); 15] = [
    (b'a', "INSERT"),
    (b'r', "SELECT"),
    (b'w', "UPDATE"),
    (b'd', "DELETE"),
    (b'D', "TRUNCATE"),
    (b'x', "REFERENCES"),
    (b't', "TRIGGER"),
    (b'X', "EXECUTE"),
    (b'U', "USAGE"),
    (b'C', "CREATE"),
    (b'T', "TEMPORARY"),
    (b'c', "CONNECT"),
    (b's', "SET"),
    (b'A', "ALTER SYSTEM"),
    (b'm', "MAINTAIN"),
];

/// A set of privileges.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rights(u16);

impl Rights {
    pub const NONE: Self = Self(0);
    pub const INSERT: Self = Self::of("a");
    pub const SELECT: Self = Self::of("r");
    pub const UPDATE: Self = Self::of("w");
    pub const DELETE: Self = Self::of("d");
    pub const TRUNCATE: Self = Self::of("D");
    pub const REFERENCES: Self = Self::of("x");
    pub const USAGE: Self = Self::of("U");
    pub const CREATE: Self = Self::of("C");
    pub const TEMPORARY: Self = Self::of("T");
    pub const CONNECT: Self = Self::of("c");
    pub const MAINTAIN: Self = Self::of("m");

    /// The privileges whose letters are in `letters`.
    pub const fn of(letters: &str) -> Self {
        let (letters, mut bits, mut pair) = (letters.as_bytes(), 0, 0);
        while pair < letters.len() * NAMES.len() {
            let bit = pair % NAMES.len();
            if NAMES[bit].0 == letters[pair / NAMES.len()] {
                bits |= 1 << bit;
            }
            pair += 1;
        }
        Self(bits)
    }

    pub fn named(word: &str) -> Option<Self> {
        let word = if word.eq_ignore_ascii_case("temp") { "TEMPORARY" } else { word };
        NAMES.iter().position(|it| it.1.eq_ignore_ascii_case(word)).map(|bit| Self(1 << bit))
    }

    pub fn is_empty(self) -> bool {
        self == Self::NONE
    }

    pub fn meets(self, other: Self) -> bool {
        !(self & other).is_empty()
    }

    /// Each privilege alone, with its letter and its name.
    pub fn each(self) -> impl Iterator<Item = (Self, char, &'static str)> {
        let all = (0..).zip(NAMES).map(|(bit, it)| (Self(1 << bit), char::from(it.0), it.1));
        all.filter(move |it| self.meets(it.0))
    }
}

impl BitOr for Rights {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl BitAnd for Rights {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl Sub for Rights {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }
}

/// The kinds of object that differ in which privileges they have.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Securable {
    /// Also a view.
    Table,
    Column,
    Sequence,
    Schema,
    Database,
    Function,
}

impl Securable {
    pub const fn all(self) -> Rights {
        match self {
            Self::Table => const { Rights::of("arwdDxtm") },
            Self::Column => const { Rights::of("arwx") },
            Self::Sequence => const { Rights::of("rwU") },
            Self::Schema => const { Rights::of("UC") },
            Self::Database => const { Rights::of("CTc") },
            Self::Function => const { Rights::of("X") },
        }
    }

    /// The list of an object on which nothing was ever granted or revoked.
    pub fn usual_list(self, owner: Oid) -> Acl {
        let (public, own) = match self {
            Self::Column => (Rights::NONE, Rights::NONE),
            Self::Database => (self.all() - Rights::CREATE, self.all()),
            Self::Function => (self.all(), self.all()),
            _ => (Rights::NONE, self.all()),
        };
        Acl::from_owner(owner, &[(PUBLIC, public), (owner, own)])
    }
}

/// What one role gave to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct AclItem {
    pub grantee: Oid,
    pub grantor: Oid,
    pub rights: Rights,
    /// Those that the grantee may pass on.
    pub options: Rights,
}

/// At most one item for each grantee and grantor, and none that is empty.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Acl(Vec<AclItem>);

impl Acl {
    pub fn from_owner(grantor: Oid, grants: &[(Oid, Rights)]) -> Self {
        let mut list = Self::default();
        for &(grantee, rights) in grants {
            list.add(AclItem { grantee, grantor, rights, options: Rights::NONE });
        }
        list
    }

    pub fn items(&self) -> &[AclItem] {
        &self.0
    }

    fn item(&mut self, like: AclItem) -> Option<&mut AclItem> {
        self.0.iter_mut().find(|it| (it.grantee, it.grantor) == (like.grantee, like.grantor))
    }

    pub fn add(&mut self, new: AclItem) {
        match self.item(new) {
            Some(it) => {
                (it.rights, it.options) = (it.rights | new.rights, it.options | new.options)
            }
            None if new.rights.is_empty() => {}
            None => self.0.push(new),
        }
    }

    /// Returns the grant options that the grantee lost.
    pub fn remove(&mut self, gone: AclItem) -> Rights {
        let Some(it) = self.item(gone) else { return Rights::NONE };
        let lost = it.options & (gone.options | gone.rights);
        (it.rights, it.options) = (it.rights - gone.rights, it.options - lost);
        self.0.retain(|it| !it.rights.is_empty());
        lost
    }

    /// The privileges and the grant options of the grantees that `counts` accepts.
    pub fn held(&self, counts: impl Fn(Oid) -> bool) -> (Rights, Rights) {
        let items = self.0.iter().filter(|it| counts(it.grantee));
        items.fold(Default::default(), |(rights, options), it| {
            (rights | it.rights, options | it.options)
        })
    }

    pub fn mentions(&self, role: Oid) -> bool {
        self.0.iter().any(|it| it.grantee == role || it.grantor == role)
    }

    /// Orders it as PostgreSQL orders the lists that it merges.
    pub fn sort(&mut self) {
        self.0.sort_unstable_by_key(|it| (it.grantee, it.grantor));
    }

    pub(crate) fn change_owner(&mut self, old: Oid, new: Oid) {
        let swap = |role| if role == old { new } else { role };
        for it in std::mem::take(&mut self.0) {
            self.add(AclItem { grantee: swap(it.grantee), grantor: swap(it.grantor), ..it });
        }
    }
}

/// All that was granted on one object.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Grants {
    /// `None` stands for [`Securable::usual_list`].
    pub whole: Option<Acl>,
    /// By the columns' numbers. None is empty.
    pub columns: Vec<(i16, Acl)>,
}

impl Grants {
    pub fn column(&self, number: i16) -> Option<&Acl> {
        self.columns.iter().find(|it| it.0 == number).map(|it| &it.1)
    }

    pub fn set_column(&mut self, number: i16, list: Acl) {
        self.columns.retain(|it| it.0 != number);
        self.columns.extend((!list.items().is_empty()).then_some((number, list)));
        self.columns.sort_unstable_by_key(|it| it.0);
    }
}
