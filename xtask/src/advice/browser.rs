//! The HTML report in a real browser, light and dark, wide and narrow.

use std::fs;

use anyhow::{Result, ensure};

use super::{Advisor, program};
use crate::harness::workspace;

const FLAGS: &str = "--headless --disable-gpu --disable-quic --no-first-run --disable-sync \
    --disable-background-networking --disable-component-update \
    --allow-file-access-from-files --dump-dom";

/// `html` must show a statement whose text holds an `img` tag.
pub fn check(advisor: &Advisor<'_>, html: &str) -> Result<()> {
    let home = advisor.home.path();
    fs::write(home.join("report.html"), html)?;
    fs::copy(workspace().join("xtask/scripts/inspect-report.html"), home.join("inspect.html"))?;
    for (scheme, number) in [("dark", 0), ("light", 1)] {
        let mut browser = program(&["chromium", "chromium-browser", "google-chrome"])?;
        browser
            .args(FLAGS.split(' '))
            .arg(format!("--blink-settings=preferredColorScheme={number}"));
        browser.args(rustix::process::geteuid().is_root().then_some("--no-sandbox"));
        browser.arg(format!("--user-data-dir={}", home.join("profile").display()));
        let page = advisor
            .harness
            .run(browser.arg(format!("file://{}/inspect.html", home.display())))?
            .text;
        let verdict =
            page.split_once("<output>").and_then(|(_, rest)| rest.split_once("</output>"));
        let verdict = verdict.map_or(page.as_str(), |(verdict, _)| verdict);
        ensure!(
            verdict == format!("{scheme} {scheme}"),
            "in {scheme}, the browser found: {verdict}"
        );
    }
    Ok(())
}
