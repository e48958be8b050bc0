//! Writing the server's messages.
//!
//! # Invariants
//! - O1: only a data row can fail for lack of memory. Every other message passes through the
//!   buffer as it is, so that an error can be sent when the budget is spent.
//! - O2: after a failed write nothing more is sent: the client may hold half a message.

use plimsoll_base::clock::Duration;
use plimsoll_base::{Error, Report, Result, SqlState};
use plimsoll_engine::{
    Column, Columns, Completion, CopyShape, Format, Message, Row, TransactionStatus,
};
use plimsoll_memory::{Account, Buffer, KB};
use plimsoll_types::Type;

use crate::socket::{self, Socket};

/// The buffer's size between requests.
const RESTING: usize = 4 * KB;
/// How much of a long result is sent at a time.
const BATCH: usize = 24 * KB;

pub struct Output {
    socket: Socket,
    buffer: Buffer,
    patience: Option<Duration>,
    broken: bool,
}

/// The start of a message whose body has `length` bytes.
pub fn header(kind: u8, length: usize) -> [u8; 5] {
    let [a, b, c, d] = (length as u32 + 4).to_be_bytes();
    [kind, a, b, c, d]
}

/// Passes on the pieces of an error or a notice.
pub fn encode_report(
    kind: u8,
    severity: &str,
    report: &Report,
    mut put: impl FnMut(&[u8]) -> Result<()>,
) -> Result<()> {
    let mut digits = itoa::Buffer::new();
    let fields = [
        (b'S', Some(severity)),
        (b'V', Some(severity)),
        (b'C', Some(report.state.code())),
        (b'M', Some(&report.message)),
        (b'D', report.detail.as_deref()),
        (b'H', report.hint.as_deref()),
        (b'P', report.position.map(|position| digits.format(position))),
        (b'W', report.context.as_deref()),
        (b's', report.schema.as_deref()),
        (b't', report.table.as_deref()),
        (b'c', report.column.as_deref()),
        (b'n', report.constraint.as_deref()),
        (b'R', report.routine),
    ];
    // A message may quote bad input, and a zero byte in it would end the field early.
    let fields = fields.iter().filter_map(|&(code, text)| Some((code, text?.split('\0').next()?)));
    put(&header(kind, fields.clone().map(|(_, text)| text.len() + 2).sum::<usize>() + 1))?;
    for (code, text) in fields {
        [&[code], text.as_bytes(), &[0]].into_iter().try_for_each(&mut put)?;
    }
    put(&[0])
}

fn format_code(format: Format) -> u8 {
    u8::from(format == Format::Binary)
}

impl Output {
    /// What [`new`](Self::new) takes.
    pub fn buffer(account: &Account) -> Result<Buffer> {
        Buffer::with_capacity(account, RESTING)
    }

    pub fn new(socket: Socket, buffer: Buffer) -> Self {
        Self { socket, buffer, patience: None, broken: false }
    }

    pub fn socket(&self) -> &Socket {
        &self.socket
    }

    /// From now on, a client that does not read for this long counts as lost.
    pub fn set_patience(&mut self, patience: Duration) {
        self.patience = Some(patience);
    }

    pub fn flush(&mut self) -> Result<()> {
        if self.buffer.is_empty() || self.offer(self.patience)? {
            return Ok(());
        }
        self.broken = true;
        Err(socket::lost())
    }

    /// Sends what the client takes within `patience`, and says whether that was everything.
    pub fn offer(&mut self, patience: Option<Duration>) -> Result<bool> {
        if self.broken {
            return Err(socket::lost());
        }
        let written = self.socket.write(&self.buffer, patience);
        self.broken = written.is_err();
        self.buffer.drain(..written?);
        Ok(self.buffer.is_empty())
    }

    /// Whether enough of a long result has collected to be worth a write.
    pub fn has_batch(&self) -> bool {
        self.buffer.len() >= BATCH
    }

    /// Gives back what a long result took.
    pub fn shrink(&mut self) {
        if self.buffer.capacity() > RESTING
            && self.buffer.is_empty()
            && let Ok(small) = Buffer::with_capacity(self.buffer.account(), RESTING)
        {
            self.buffer = small;
        }
    }

    #[inline]
    fn put(&mut self, bytes: &[u8]) -> Result<()> {
        if bytes.len() <= self.buffer.capacity() - self.buffer.len() {
            self.buffer.extend_from_slice(bytes)
        } else {
            self.put_in_parts(bytes)
        }
    }

    #[cold]
    fn put_in_parts(&mut self, mut bytes: &[u8]) -> Result<()> {
        // A larger buffer only saves writes (O1).
        let (account, more) =
            (self.buffer.account().clone(), BATCH.saturating_sub(self.buffer.len()));
        account.if_at_hand(|| self.buffer.reserve(more).map(drop));
        loop {
            let (now, later) =
                bytes.split_at(bytes.len().min(self.buffer.capacity() - self.buffer.len()));
            self.buffer.extend_from_slice(now)?;
            if later.is_empty() {
                return Ok(());
            }
            self.flush()?;
            bytes = later;
        }
    }

    #[inline]
    pub fn message(&mut self, kind: u8, parts: &[&[u8]]) -> Result<()> {
        self.put(&header(kind, parts.iter().map(|part| part.len()).sum()))?;
        parts.iter().try_for_each(|part| self.put(part))
    }

    pub fn ready_for_query(&mut self, status: TransactionStatus) -> Result<()> {
        let status = match status {
            TransactionStatus::Idle => b"I",
            TransactionStatus::InBlock => b"T",
            TransactionStatus::Failed => b"E",
        };
        self.message(b'Z', &[status])
    }

    pub fn completion(&mut self, completion: Completion) -> Result<()> {
        match completion {
            Completion::Empty => self.message(b'I', &[]),
            Completion::Suspended => self.message(b's', &[]),
            Completion::Tag(tag) => match tag.rows {
                None => self.message(b'C', &[tag.command.as_bytes(), b"\0"]),
                Some(rows) => {
                    let mut digits = itoa::Buffer::new();
                    let rows = digits.format(rows).as_bytes();
                    self.message(b'C', &[tag.command.as_bytes(), b" ", rows, b"\0"])
                }
            },
        }
    }

    pub fn error(&mut self, error: &Error) -> Result<()> {
        let severity = if error.fatal { "FATAL" } else { "ERROR" };
        encode_report(b'E', severity, error, |piece| self.put(piece))
    }

    /// Sends what the engine has to say outside any result.
    pub fn aside(&mut self, message: &Message) -> Result<()> {
        match message {
            Message::Notice(notice) => {
                encode_report(b'N', notice.severity.name(), &notice.report, |piece| self.put(piece))
            }
            Message::Parameter { name, value } => {
                self.message(b'S', &[name.as_bytes(), b"\0", value.as_bytes(), b"\0"])
            }
            Message::Notification { sender, channel, payload } => self.message(
                b'A',
                &[&sender.0.to_be_bytes(), channel.as_bytes(), b"\0", payload.as_bytes(), b"\0"],
            ),
        }
    }

    pub fn parameter_description(&mut self, types: &[Type]) -> Result<()> {
        self.put(&header(b't', 2 + 4 * types.len()))?;
        self.put(&(types.len() as u16).to_be_bytes())?;
        types.iter().try_for_each(|ty| self.put(&ty.oid().0.to_be_bytes()))
    }

    /// Describes a result's columns, or says that there is no result.
    pub fn row_description(
        &mut self,
        columns: Option<&[Column]>,
        format: impl Fn(usize) -> Format,
    ) -> Result<()> {
        const AFTER_NAME: usize = 19;
        let Some(columns) = columns else { return self.message(b'n', &[]) };
        let length: usize = columns.iter().map(|column| column.name.len() + AFTER_NAME).sum();
        self.put(&header(b'T', 2 + length))?;
        self.put(&(columns.len() as u16).to_be_bytes())?;
        for (index, column) in columns.iter().enumerate() {
            let mut rest = [0; AFTER_NAME];
            rest[1..5].copy_from_slice(&column.table.0.to_be_bytes());
            rest[5..7].copy_from_slice(&column.attribute.to_be_bytes());
            rest[7..11].copy_from_slice(&column.ty.oid().0.to_be_bytes());
            rest[11..13].copy_from_slice(&column.ty.length().to_be_bytes());
            rest[13..17].copy_from_slice(&column.modifier.to_be_bytes());
            rest[18] = format_code(format(index));
            self.put(column.name.as_bytes())?;
            self.put(&rest)?;
        }
        Ok(())
    }

    pub fn portal_description(&mut self, columns: Option<Columns<'_>>) -> Result<()> {
        let format = |index| columns.map_or(Format::Text, |columns| columns.format(index));
        self.row_description(columns.map(|columns| columns.list), format)
    }

    /// Adds a row, and never waits for the client.
    pub fn data_row(&mut self, row: &Row<'_>) -> Result<()> {
        let start = self.buffer.len();
        encode_row(row, &mut self.buffer).inspect_err(|_| self.buffer.truncate(start))
    }

    /// Adds a row of COPY data, and waits for the client only if there is no memory for it.
    pub fn copy_data(&mut self, line: &[u8]) -> Result<()> {
        match self.buffer.reserve(header(b'd', 0).len() + line.len()) {
            Err(error) if error.state != SqlState::OUT_OF_MEMORY => Err(error),
            _ => self.message(b'd', &[line]),
        }
    }

    /// `kind` is `G` for COPY FROM, and `H` for COPY TO.
    pub fn copy_response(&mut self, kind: u8, shape: CopyShape) -> Result<()> {
        let format = format_code(shape.format);
        self.put(&header(kind, 3 + 2 * shape.columns))?;
        self.put(&[format])?;
        self.put(&(shape.columns as u16).to_be_bytes())?;
        (0..shape.columns).try_for_each(|_| self.put(&[0, format]))
    }
}

fn encode_row(row: &Row<'_>, buffer: &mut Buffer) -> Result<()> {
    const NULL: [u8; 4] = (-1i32).to_be_bytes();
    // Writes at `at` how many bytes there are from `from` on.
    let patch = |buffer: &mut Buffer, at: usize, from: usize| {
        let length = i32::try_from(buffer.len() - from)
            .map_err(|_| Error::new(SqlState::PROGRAM_LIMIT_EXCEEDED, "row is too big to send"))?;
        buffer[at..at + 4].copy_from_slice(&length.to_be_bytes());
        Ok(())
    };
    let start = buffer.len();
    let [high, low] = (row.len() as u16).to_be_bytes();
    buffer.extend_from_slice(&[b'D', 0, 0, 0, 0, high, low])?;
    for index in 0..row.len() {
        let at = buffer.len();
        buffer.extend_from_slice(&NULL)?;
        if row.encode(index, buffer)? {
            patch(buffer, at, at + 4)?;
        }
    }
    patch(buffer, start + 1, start + 1)
}
