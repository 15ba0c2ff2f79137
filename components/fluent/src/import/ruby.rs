//! Recognising the few Ruby expressions that have an equivalent. Nothing is evaluated.

const MAX_PARENTHESES: usize = 16;
const MAX_KEYS: usize = 32;
/// The OTTL for a time repeats its field once for each directive of the format.
const MAX_FORMAT_BYTES: usize = 128;

/// What stands between `${` and `}`.
pub(super) enum Placeholder {
    Nil,
    Tag,
    /// With the index, which counts from the end if it is negative.
    OfTag(TagPiece, i8),
    HostName,
    /// The keys that lead to it.
    Field(Vec<String>),
    EventTime,
    Strftime {
        /// The field that holds Unix seconds, or none for the event's time.
        seconds: Option<Vec<String>>,
        utc: bool,
        format: String,
    },
}

#[derive(Clone, Copy)]
pub(super) enum TagPiece {
    Part,
    Prefix,
    Suffix,
}

pub(super) fn recognise(code: &str, enable_ruby: bool) -> Option<Placeholder> {
    let placeholder = Code(code)
        .whole(Code::value)
        .or_else(|| Code(code).whole(Code::guarded_field))?;
    let needs_ruby = match &placeholder {
        Placeholder::Nil | Placeholder::Strftime { .. } => true,
        Placeholder::Field(keys) => keys.len() > 1 || code != format!("record[\"{}\"]", keys[0]),
        _ => false,
    };
    (enable_ruby || !needs_ruby).then_some(placeholder)
}

#[derive(Clone, Copy)]
struct Code<'a>(&'a str);

impl Code<'_> {
    fn whole<T>(mut self, read: impl FnOnce(&mut Self) -> Option<T>) -> Option<T> {
        read(&mut self).filter(|_| self.0.trim().is_empty())
    }

    fn eat(&mut self, token: &str) -> bool {
        self.expect(token).is_some()
    }

    fn expect(&mut self, token: &str) -> Option<()> {
        self.0 = self.0.trim_start().strip_prefix(token)?;
        Some(())
    }

    fn value(&mut self) -> Option<Placeholder> {
        let pieces = [
            ("tag_parts[", TagPiece::Part),
            ("tag_prefix[", TagPiece::Prefix),
            ("tag_suffix[", TagPiece::Suffix),
        ];
        if let Some((_, piece)) = pieces.into_iter().find(|(name, _)| self.eat(name)) {
            let (index, rest) = self.0.split_once(']')?;
            self.0 = rest;
            return Some(Placeholder::OfTag(piece, index.trim().parse().ok()?));
        }
        let words = [
            ("nil", Placeholder::Nil),
            ("tag", Placeholder::Tag),
            ("hostname", Placeholder::HostName),
        ];
        if let Some((_, placeholder)) = words.into_iter().find(|(word, _)| self.eat(word)) {
            Some(placeholder)
        } else if self.eat("time") {
            if self.0.trim().is_empty() {
                Some(Placeholder::EventTime)
            } else {
                self.strftime(None)
            }
        } else if self.eat("Time.at(") {
            let seconds = self.field()?;
            self.expect(")")?;
            self.strftime(Some(seconds))
        } else {
            self.field().map(Placeholder::Field)
        }
    }

    fn strftime(&mut self, seconds: Option<Vec<String>>) -> Option<Placeholder> {
        let utc = self.eat(".utc");
        self.expect(".strftime(")?;
        let format = self
            .string()
            .filter(|format| format.len() <= MAX_FORMAT_BYTES)?;
        self.expect(")")?;
        Some(Placeholder::Strftime {
            seconds,
            utc,
            format,
        })
    }

    /// `record["a"]["b"]` or `record.dig("a", "b")`.
    fn field(&mut self) -> Option<Vec<String>> {
        let mut keys = self.subscripts()?;
        if self.eat(".dig(") {
            keys.push(self.string()?);
            while self.eat(",") {
                keys.push(self.string()?);
            }
            self.expect(")")?;
        }
        (1..=MAX_KEYS).contains(&keys.len()).then_some(keys)
    }

    fn subscripts(&mut self) -> Option<Vec<String>> {
        self.expect("record")?;
        let mut keys = Vec::new();
        while self.eat("[") {
            keys.push(self.string()?);
            self.expect("]")?;
        }
        Some(keys)
    }

    /// `record.has_key?("a") ? record["a"] : nil`. Only tests of the way to the field leave it a
    /// plain look-up.
    fn guarded_field(&mut self) -> Option<Placeholder> {
        let mut tested = Vec::new();
        self.guards(&mut tested, 0)?;
        self.expect("?")?;
        let keys = self.field()?;
        self.expect(":")?;
        self.expect("nil")?;
        tested
            .iter()
            .all(|way| keys.starts_with(way))
            .then_some(Placeholder::Field(keys))
    }

    fn guards(&mut self, tested: &mut Vec<Vec<String>>, depth: usize) -> Option<()> {
        loop {
            if depth < MAX_PARENTHESES && self.eat("(") {
                self.guards(tested, depth + 1)?;
            } else {
                let mut way = self.subscripts()?;
                [".has_key?(", ".key?(", ".include?("]
                    .into_iter()
                    .find(|method| self.eat(method))?;
                way.push(self.string()?);
                tested.push(way);
            }
            self.expect(")")?;
            if !self.eat("&&") {
                return Some(());
            }
        }
    }

    /// One without escapes or interpolation.
    fn string(&mut self) -> Option<String> {
        let quote = ["\"", "'"].into_iter().find(|quote| self.eat(quote))?;
        let (text, rest) = self.0.split_once(quote)?;
        self.0 = rest;
        (!text.contains('\\') && !text.contains("#{")).then(|| text.to_owned())
    }
}
