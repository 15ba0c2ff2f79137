//! Naming a series by a digest, so that its size does not depend on its attributes.
//!
//! Digests are stored in snapshots, so what goes into them must never change.

use freshet_model::Token;
use freshet_model::otlp::any_value::Value;
use freshet_model::otlp::{AnyValue, KeyValue, Resource};

pub(super) type SeriesId = [u8; 16];

/// Gathers the parts of an identity, each in a form that shows where it ends.
#[derive(Default)]
pub(super) struct Identity(Vec<u8>);

impl Identity {
    /// The digest of `parent` and of the parts given since the last call.
    pub fn below(&mut self, parent: Token) -> Token {
        let digest = parent.child(&self.0);
        self.0.clear();
        digest
    }

    pub fn resource(&mut self, resource: Option<&Resource>) -> Token {
        self.attributes(resource.map_or(&[], |resource| &resource.attributes))
            .below(Token::default())
    }

    pub fn bytes(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.count(bytes.as_ref().len()).0.extend(bytes.as_ref());
        self
    }

    /// The order of `attributes` makes no difference.
    pub fn attributes(&mut self, attributes: &[KeyValue]) -> &mut Self {
        let mut sorted = Vec::from_iter(attributes);
        sorted.sort_by_key(|attribute| &attribute.key);
        sorted
            .into_iter()
            .fold(self.count(attributes.len()), |identity, attribute| {
                identity
                    .bytes(&attribute.key)
                    .value(attribute.value.as_ref())
            })
    }

    pub fn value(&mut self, value: Option<&AnyValue>) -> &mut Self {
        match value.and_then(|value| value.value.as_ref()) {
            None => self.kind(0),
            Some(Value::StringValue(text)) => self.kind(1).bytes(text),
            Some(Value::BoolValue(truth)) => self.kind(2).bytes([u8::from(*truth)]),
            Some(Value::IntValue(number)) => self.kind(3).bytes(number.to_le_bytes()),
            Some(Value::DoubleValue(number)) => self.kind(4).bytes(number.to_le_bytes()),
            Some(Value::ArrayValue(array)) => {
                let identity = self.kind(5).count(array.values.len());
                array
                    .values
                    .iter()
                    .fold(identity, |identity, item| identity.value(Some(item)))
            }
            Some(Value::KvlistValue(map)) => self.kind(6).attributes(&map.values),
            Some(Value::BytesValue(bytes)) => self.kind(7).bytes(bytes),
            Some(Value::StringValueStrindex(index)) => self.kind(8).bytes(index.to_le_bytes()),
        }
    }

    pub fn kind(&mut self, kind: u8) -> &mut Self {
        self.0.push(kind);
        self
    }

    fn count(&mut self, count: usize) -> &mut Self {
        prost::encoding::encode_varint(count as u64, &mut self.0);
        self
    }
}
