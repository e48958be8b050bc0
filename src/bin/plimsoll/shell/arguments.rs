//! The words after a backslash command.

use std::path::PathBuf;

use super::stop::{Result, Stop};

pub struct Words<'a>(pub &'a str);

impl<'a> Words<'a> {
    /// The next word as it was typed, with its quotes, which may hold spaces.
    pub fn raw(&mut self) -> Result<Option<&'a str>> {
        let text = self.0.trim_start();
        let (mut quote, mut is_escaped, mut end) = (None, false, text.len());
        for (at, c) in text.char_indices() {
            match (c, quote) {
                _ if std::mem::take(&mut is_escaped) => {}
                ('\\', None) => is_escaped = true,
                ('\'' | '"', None) => quote = Some(c),
                (_, Some(closer)) if c == closer => quote = None,
                (_, None) if c.is_whitespace() => {
                    end = at;
                    break;
                }
                _ => {}
            }
        }
        if quote.is_some() {
            return Err(Stop::Refused("unterminated quoted string".to_owned()));
        }
        self.0 = &text[end..];
        Ok(Some(&text[..end]).filter(|word| !word.is_empty()))
    }

    /// The next word without its quotes. Outside them, a backslash makes punctuation plain.
    pub fn word(&mut self) -> Result<Option<String>> {
        let Some(raw) = self.raw()? else { return Ok(None) };
        let (mut word, mut quote, mut chars) = (String::new(), None, raw.chars().peekable());
        while let Some(c) = chars.next() {
            match (c, quote) {
                ('\\', None) => word.push(chars.next_if(|c| !c.is_alphanumeric()).unwrap_or(c)),
                ('\'' | '"', None) => quote = Some(c),
                (_, Some(closer)) if c == closer && chars.next_if_eq(&c).is_none() => quote = None,
                _ => word.push(c),
            }
        }
        Ok(Some(word))
    }

    /// The next word as a file's name, in which `~/` is the home directory.
    pub fn path(&mut self) -> Result<Option<PathBuf>> {
        Ok(self.word()?.map(|word| match (word.strip_prefix("~/"), std::env::home_dir()) {
            (Some(rest), Some(home)) => home.join(rest),
            _ => word.into(),
        }))
    }

    pub fn end(&mut self) -> Result {
        let extra = self.raw()?;
        extra.map_or(Ok(()), |word| Err(Stop::Refused(format!("extra argument {word}"))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn quotes_and_backslashes_keep_a_word_together() {
        let mut words = Words(r#" 'it''s here.csv' my\ file null=\N a="b c" '' "#);
        let words: Vec<_> = std::iter::from_fn(|| words.word().unwrap()).collect();
        assert_eq!(words, ["it's here.csv", "my file", r"null=\N", "a=b c", ""]);
        assert!(Words("'open").word().is_err());
    }
}
