//! What a Markdown page holds that can be checked: YAML, links, and the anchors that links can
//! name.

use pulldown_cmark::{CodeBlockKind, Event, Options, Parser, Tag, TagEnd};

/// A part of a page.
pub struct Excerpt {
    /// Where it begins, from 1.
    pub line: usize,
    pub text: String,
}

#[derive(Default)]
pub struct Page {
    pub yaml_blocks: Vec<Excerpt>,
    /// The targets of links and images.
    pub links: Vec<Excerpt>,
    pub anchors: Vec<String>,
}

impl Page {
    pub fn parse(source: &str) -> Self {
        let mut page = Self::default();
        // The text since the latest heading or code block began.
        let mut text = String::new();
        let mut is_yaml = false;
        for (event, span) in Parser::new_ext(source, Options::ENABLE_TABLES).into_offset_iter() {
            let line = || source[..span.start].matches('\n').count() + 1;
            match event {
                Event::Start(Tag::Heading { .. }) => text.clear(),
                Event::Start(Tag::CodeBlock(kind)) => {
                    text.clear();
                    is_yaml = matches!(kind, CodeBlockKind::Fenced(info) if names_yaml(&info));
                }
                Event::Text(part) | Event::Code(part) => text.push_str(&part),
                Event::End(TagEnd::Heading(_)) => page.add_anchor(&text),
                Event::End(TagEnd::CodeBlock) if is_yaml => {
                    page.yaml_blocks.push(Excerpt {
                        line: line() + 1,
                        text: text.clone(),
                    });
                }
                Event::Start(Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. }) => {
                    page.links.push(Excerpt {
                        line: line(),
                        text: dest_url.into_string(),
                    });
                }
                _ => {}
            }
        }
        page
    }

    /// Spells it as GitHub does.
    fn add_anchor(&mut self, heading: &str) {
        let mut name = heading.to_lowercase().replace(' ', "-");
        name.retain(|c| c.is_alphanumeric() || "-_".contains(c));
        let mut spellings = [name.clone()]
            .into_iter()
            .chain((1..).map(|repeat| format!("{name}-{repeat}")));
        let free = spellings.find(|anchor| !self.anchors.contains(anchor));
        self.anchors.extend(free);
    }
}

fn names_yaml(info: &str) -> bool {
    matches!(
        info.to_lowercase().split_whitespace().next(),
        Some("yaml" | "yml")
    )
}
