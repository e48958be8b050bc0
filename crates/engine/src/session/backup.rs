//! The online back-up, as a request that shows in `pg_stat_activity` and can be cancelled.

use std::path::Path;

use plimsoll_base::Result;

use super::Session;

impl Session {
    /// Copies the data directory to `target`. Follow it with [`sync`](Self::sync).
    pub fn back_up(&mut self, target: &Path) -> Result<()> {
        self.guard(|session| {
            session.begin_request()?;
            session.show_statement(&format!("-- back-up to {}", target.display()));
            let backend = &session.backend;
            backend.access.back_up(target, &[&backend.shared.settings.path])
        })
    }
}
