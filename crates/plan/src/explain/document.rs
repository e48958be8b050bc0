//! A tree of labelled values as JSON, YAML or XML, laid out as PostgreSQL's.

use plimsoll_base::Result;
use plimsoll_memory::Charge;

use super::ExplainFormat;

pub(super) enum Property {
    /// A number, as it is to be printed.
    Number(String),
    Text(String),
    List(Vec<String>),
    Group(Properties),
    /// The steps below one.
    Plans(Vec<Properties>),
}

pub(super) type Properties = Vec<(String, Property)>;

fn quoted(text: &str) -> String {
    let mut json = String::from('"');
    for character in text.chars() {
        match character {
            '"' | '\\' => json.extend(['\\', character]),
            '\0'..' ' => json += &format!("\\u{:04x}", character as u32),
            _ => json.push(character),
        }
    }
    json + "\""
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('\r', "&#x0d;")
}

struct Writer<'c> {
    text: String,
    charge: &'c mut Charge,
}

pub(super) fn write(
    format: ExplainFormat,
    query: &Properties,
    charge: &mut Charge,
) -> Result<String> {
    let mut writer = Writer { text: String::new(), charge };
    match format {
        ExplainFormat::Yaml => writer.yaml(query, 2, true)?,
        ExplainFormat::Xml => {
            writer.line(0, "<explain xmlns=\"http://www.postgresql.org/2009/explain\">")?;
            writer.xml("Query", query, 2)?;
            writer.line(0, "</explain>")?;
        }
        _ => {
            writer.line(0, "[")?;
            writer.json("", query, 2)?;
            writer.line(0, "]")?;
        }
    }
    Ok(writer.text)
}

impl Writer<'_> {
    fn line(&mut self, indent: usize, text: &str) -> Result<()> {
        self.charge.account().check_stack()?;
        self.charge.grow(3 * (indent + text.len() + 1))?;
        self.text.extend((!self.text.is_empty()).then_some('\n'));
        self.text.extend(std::iter::repeat_n(' ', indent));
        self.text += text;
        Ok(())
    }

    /// Ends the last line with a comma, unless it opens an object or an array.
    fn member(&mut self, indent: usize, text: &str) -> Result<()> {
        self.text.extend((!self.text.ends_with(['{', '['])).then_some(','));
        self.line(indent, text)
    }

    fn json(&mut self, start: &str, properties: &Properties, indent: usize) -> Result<()> {
        self.member(indent, &format!("{start}{{"))?;
        for (label, property) in properties {
            let (start, indent) = (quoted(label) + ": ", indent + 2);
            match property {
                Property::Number(number) => self.member(indent, &(start + number))?,
                Property::Text(text) => self.member(indent, &(start + &quoted(text)))?,
                Property::List(items) => {
                    let items: Vec<_> = items.iter().map(|item| quoted(item)).collect();
                    self.member(indent, &format!("{start}[{}]", items.join(", ")))?;
                }
                Property::Group(group) => self.json(&start, group, indent)?,
                Property::Plans(plans) => {
                    self.member(indent, &(start + "["))?;
                    plans.iter().try_for_each(|plan| self.json("", plan, indent + 2))?;
                    self.line(indent, "]")?;
                }
            }
        }
        self.line(indent, "}")
    }

    /// An `item` of a list has a dash before its first property.
    fn yaml(&mut self, properties: &Properties, indent: usize, item: bool) -> Result<()> {
        for (index, (label, property)) in properties.iter().enumerate() {
            let dash = if item && index == 0 { "- " } else { "" };
            let value = match property {
                Property::Number(number) => number.clone(),
                Property::Text(text) => quoted(text),
                _ => String::new(),
            };
            self.line(indent - dash.len(), &format!("{dash}{label}: {value}"))?;
            match property {
                Property::List(items) => {
                    for item in items {
                        self.line(indent + 2, &format!("- {}", quoted(item)))?;
                    }
                }
                Property::Group(group) => self.yaml(group, indent + 2, false)?,
                Property::Plans(plans) => {
                    plans.iter().try_for_each(|plan| self.yaml(plan, indent + 4, true))?;
                }
                Property::Number(_) | Property::Text(_) => {}
            }
        }
        Ok(())
    }

    fn xml(&mut self, tag: &str, properties: &Properties, indent: usize) -> Result<()> {
        self.line(indent, &format!("<{tag}>"))?;
        for (label, property) in properties {
            let (tag, indent) = (label.replace(' ', "-"), indent + 2);
            match property {
                Property::Number(text) | Property::Text(text) => {
                    self.line(indent, &format!("<{tag}>{}</{tag}>", escaped(text)))?;
                }
                Property::Group(group) => self.xml(&tag, group, indent)?,
                Property::List(items) => {
                    self.line(indent, &format!("<{tag}>"))?;
                    for item in items {
                        self.line(indent + 2, &format!("<Item>{}</Item>", escaped(item)))?;
                    }
                    self.line(indent, &format!("</{tag}>"))?;
                }
                Property::Plans(plans) => {
                    self.line(indent, &format!("<{tag}>"))?;
                    plans.iter().try_for_each(|plan| self.xml("Plan", plan, indent + 2))?;
                    self.line(indent, &format!("</{tag}>"))?;
                }
            }
        }
        self.line(indent, &format!("</{tag}>"))
    }
}
