//! The simple query: a text of any number of statements, with their values written in it.

use std::ops::Range;

use plimsoll_base::Result;
use plimsoll_memory::{Account, Buffer, ChargedVec, KB};
use plimsoll_plan::Parameters;
use plimsoll_syntax::ast::Parsed;
use plimsoll_syntax::{Lifted, lift, parse};

use super::running::Origin;
use super::{Session, locate};
use crate::plans::Lookup;
use crate::portal::{Portal, Source};
use crate::statement::{self, Control, Outcome, Request};
use crate::transaction::Block;
use crate::{Completion, Reply};

/// A longer statement is unlikely to come twice, and is parsed without a look at the caches.
const MAX_LIFTED_TEXT: usize = 16 * KB;
const KEPT_BYTES: usize = 2 * KB;
const KNOWN_CONTROLS: usize = 6;

/// A text, and how far [`Session::run`] has come in it.
pub struct Script<'a> {
    text: &'a str,
    /// Where each statement lies, if there are several.
    statements: Option<ChargedVec<Range<usize>>>,
    next: usize,
    done: bool,
}

impl<'a> Script<'a> {
    pub fn new(text: &'a str) -> Self {
        Self { text, statements: None, next: 0, done: false }
    }
}

/// The lexer's view of the current statement, and the shapes known to need no plan.
pub(super) struct Shapes {
    shape: Buffer,
    literals: ChargedVec<Lifted>,
    /// The spellings of BEGIN, COMMIT and ROLLBACK that the session uses.
    controls: Vec<(u64, Box<[u8]>, Control)>,
}

impl Shapes {
    pub fn new(account: &Account) -> Self {
        Self {
            shape: Buffer::new(account),
            literals: ChargedVec::new(account),
            controls: Vec::new(),
        }
    }

    #[inline]
    fn control(&self, lookup: &Lookup<'_>) -> Option<Control> {
        let is_same =
            |known: &&(u64, Box<[u8]>, _)| known.0 == lookup.hash && *known.1 == *lookup.shape;
        self.controls.iter().find(is_same).map(|known| known.2)
    }
}

impl Session {
    /// Starts the script's next statement. `None` means that it has no more, as after any error.
    ///
    /// Statements outside a transaction block commit together when the last is complete.
    pub fn run(&mut self, script: &mut Script<'_>) -> Result<Option<Reply>> {
        if script.done {
            return Ok(None);
        }
        let reply = self.guard(|session| session.run_next(script));
        if reply.is_err() {
            script.done = true;
            self.go_idle();
        }
        reply
    }

    fn run_next(&mut self, script: &mut Script<'_>) -> Result<Option<Reply>> {
        if script.next > 0 && self.running.is_none() && !self.busy {
            // The last statement failed while its rows were being read.
            script.done = true;
            return Ok(None);
        }
        self.begin_request()?;
        if script.next == 0 {
            self.show_statement(script.text);
            self.backend.portals.get_mut().take("");
            self.backend.statements.get_mut().close_unnamed();
            self.begin_statement()?;
            match self.dispatch(script.text, true).map_err(|e| locate(e, script.text, 0))? {
                Dispatched::One(outcome) => {
                    script.done = true;
                    return self.reply(outcome, true).map(Some);
                }
                Dispatched::Several(statements) => script.statements = Some(statements),
            }
        }
        let statements = script.statements.as_deref().unwrap_or_default();
        let range = statements[script.next].clone();
        script.next += 1;
        script.done = script.next == statements.len();
        self.arena.reset();
        self.begin_statement()?;
        if self.backend.block() == Block::Single {
            self.backend.enter_block(Block::Implicit);
        }
        let dispatched = self.dispatch(&script.text[range.clone()], false);
        let outcome = match dispatched.map_err(|error| locate(error, script.text, range.start))? {
            Dispatched::One(outcome) => outcome,
            Dispatched::Several(_) => None,
        };
        self.reply(outcome, script.done).map(Some)
    }

    #[inline]
    fn reply(&mut self, outcome: Option<Outcome>, last: bool) -> Result<Reply> {
        let origin = Origin::Script { last };
        let completion = match outcome {
            None => Completion::Empty,
            Some(Outcome::Done(tag)) => Completion::Tag(tag),
            Some(outcome) => {
                let portal = Portal::new(&self.backend, "", Source::Spent);
                return self.start_outcome(portal, outcome, origin, None);
            }
        };
        self.complete(origin).map(|()| Reply::Done(completion))
    }

    /// Runs the text if it is one statement. `is_new` says that it has not been parsed before.
    #[inline]
    fn dispatch(&mut self, text: &str, is_new: bool) -> Result<Dispatched> {
        let dispatched = self.dispatch_by_shape(text, is_new);
        self.shapes.shape.reset(KEPT_BYTES);
        self.shapes.literals.reset(KEPT_BYTES);
        dispatched
    }

    #[inline]
    fn dispatch_by_shape(&mut self, text: &str, is_new: bool) -> Result<Dispatched> {
        let Self { backend, arena, shapes, .. } = self;
        let one = |outcome| Ok(Dispatched::One(Some(outcome)));
        let lifted =
            text.len() <= MAX_LIFTED_TEXT && lift(text, &mut shapes.shape, &mut shapes.literals)?;
        let (shape, literals) = (&*shapes.shape, &*shapes.literals);
        let hash = backend.shared.plans.hash(shape);
        let mut lookup = lifted.then_some(Lookup { hash, shape, declared: None, text, literals });
        if let Some(known) = &lookup {
            if let Some(control) = shapes.control(known) {
                return one(Outcome::Done(control.run(backend)?));
            }
            if backend.block() != Block::Failed
                && let Some(mut query) = backend.find_plan(known)?
            {
                if query.read_literals(backend, arena, known).is_ok() {
                    return one(Outcome::Query(query));
                }
                // The binder words the error about a bad literal, and knows where it stands.
                backend.recycle(query);
                lookup = None;
            }
        }

        backend.await_turn(text.len(), true)?;
        let mut notices = Vec::new();
        let statement = match parse(text, arena, &mut notices)? {
            [] => return Ok(Dispatched::One(None)),
            [parsed] => Ok(&parsed.statement),
            several => Err(several),
        };
        // A statement with a notice of its own must be parsed each time, to give it again.
        let lookup = lookup.filter(|_| notices.is_empty());
        notices.into_iter().filter(|_| is_new).for_each(|notice| backend.notice(notice));
        let statement = match statement {
            Ok(statement) => statement,
            Err(several) => return ranges(several, &backend.account).map(Dispatched::Several),
        };
        if let Some(lookup) = lookup.filter(|_| statement::is_planned(statement)) {
            backend.check_not_failed()?;
            let mut query = backend.plan_and_keep(Some(&lookup), |planner| {
                planner.statement(statement, Parameters::Lift)
            })?;
            if query.read_literals(backend, arena, &lookup).is_ok() {
                return one(Outcome::Query(query));
            }
        } else if let Some(control) = Control::of(statement).filter(|_| lookup.is_some()) {
            shapes.controls.truncate(KNOWN_CONTROLS - 1);
            shapes.controls.insert(0, (hash, shape.into(), control));
        }
        let request =
            Request { backend, arena, text, parameters: Parameters::None, arguments: None };
        one(request.run(statement)?)
    }
}

enum Dispatched {
    /// `None` if the text was empty.
    One(Option<Outcome>),
    /// None has run yet: a syntax error in any must stop them all.
    Several(ChargedVec<Range<usize>>),
}

fn ranges(statements: &[Parsed<'_>], account: &Account) -> Result<ChargedVec<Range<usize>>> {
    let mut ranges = ChargedVec::with_capacity(account, statements.len())?;
    statements
        .iter()
        .try_for_each(|parsed| ranges.push(parsed.start as usize..parsed.end as usize))?;
    Ok(ranges)
}
