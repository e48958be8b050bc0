//! Messages that wait for the client to be told: notices, changed settings and notifications.

use std::collections::VecDeque;

use plimsoll_base::settings::{Value, setting};
use plimsoll_base::{Notice, Report, Severity, SqlState};
use plimsoll_memory::{Account, Charge, MB};

use crate::transaction::Block;
use crate::{Backend, Message};

/// Notices are sent between calls, so one call's must be bounded.
const MAX_NOTICE_BYTES: usize = MB;

pub(crate) struct Outbox {
    notices: VecDeque<Notice>,
    charge: Charge,
    dropped: u64,
    /// What the client was last told of each setting that it follows.
    reported: Vec<Value>,
    /// The generation of the settings when `reported` was last complete.
    generation: Option<u64>,
}

impl Outbox {
    pub fn new(account: &Account) -> Self {
        let (notices, charge) = (VecDeque::new(), Charge::new(account));
        Self { notices, charge, dropped: 0, reported: Vec::new(), generation: None }
    }

    fn next_notice(&mut self) -> Option<Notice> {
        let notice = self.notices.pop_front();
        if notice.is_none() && (self.charge.bytes() > 0 || self.dropped > 0) {
            self.notices = VecDeque::new();
            self.charge.shrink(self.charge.bytes());
            let dropped = std::mem::take(&mut self.dropped);
            let message = format!("{dropped} more notices were left out to save memory");
            return (dropped > 0)
                .then(|| Notice::new(Severity::Warning, SqlState::WARNING, message));
        }
        notice
    }
}

impl Backend {
    pub fn notice(&self, mut notice: Notice) {
        let least = match self.settings().get(setting::CLIENT_MIN_MESSAGES) {
            "error" => None,
            "warning" => Some(Severity::Warning),
            _ => Some(Severity::Notice),
        };
        if notice.severity != Severity::Info && least.is_none_or(|least| notice.severity < least) {
            return;
        }
        let report = &mut notice.report;
        report.position = None;
        let texts = [&report.detail, &report.hint, &report.context].into_iter().flatten();
        let bytes = 2 * size_of::<Report>()
            + texts.chain([&report.message]).map(String::capacity).sum::<usize>();
        let outbox = &mut *self.outbox.borrow_mut();
        if outbox.charge.bytes() < MAX_NOTICE_BYTES
            && self.account.if_at_hand(|| outbox.charge.grow(bytes))
        {
            outbox.notices.push_back(notice);
        } else {
            outbox.dropped += 1;
        }
    }

    pub fn warn(&self, state: SqlState, message: impl Into<String>) {
        self.notice(Notice::new(Severity::Warning, state, message));
    }

    #[inline]
    pub fn next_notice(&self) -> Option<Notice> {
        self.outbox.borrow_mut().next_notice()
    }

    #[inline]
    pub fn next_message(&self) -> Option<Message> {
        let outbox = &mut *self.outbox.borrow_mut();
        if let Some(notice) = outbox.next_notice() {
            return Some(Message::Notice(notice));
        }
        if outbox.generation != Some(self.settings().generation())
            && let Some(changed) = self.next_changed_setting(outbox)
        {
            return Some(changed);
        }
        if self.block() != Block::Idle {
            return None;
        }
        let next = self.txn().notifier().next_notification();
        let next = next.inspect_err(|error| tracing::error!("notifications are stuck: {error}"));
        next.ok().flatten().map(|notification| Message::Notification {
            sender: notification.sender,
            channel: notification.channel,
            payload: notification.payload,
        })
    }

    fn next_changed_setting(&self, outbox: &mut Outbox) -> Option<Message> {
        let settings = self.settings();
        for (index, shown) in settings.all().filter(|shown| shown.definition.reported).enumerate() {
            match outbox.reported.get_mut(index) {
                Some(known) if known == shown.value => continue,
                Some(known) => *known = shown.value.clone(),
                None => outbox.reported.push(shown.value.clone()),
            }
            let (name, value) = (shown.definition.name, shown.definition.show(shown.value));
            return Some(Message::Parameter { name, value });
        }
        outbox.generation = Some(settings.generation());
        None
    }
}
