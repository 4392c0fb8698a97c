use serde::{Serialize, Serializer};
use serde_json::Value;

/// What only one scheduler knows about a row, such as a workflow or a LocalQueue.
///
/// It lets a report carry these facts without knowing which scheduler gave them.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Details {
    fields: Vec<(&'static str, Value)>,
    columns: Vec<(&'static str, String)>,
}

impl Details {
    /// Adds a field to the row in JSON and CSV. Its name must not be one that the row has.
    #[must_use]
    pub fn field(mut self, name: &'static str, value: impl Into<Value>) -> Self {
        self.fields.push((name, value.into()));
        self
    }

    /// Adds a cell to the row in tables. A narrow terminal loses the last columns first, and a
    /// column that is empty in every row is not shown.
    #[must_use]
    pub fn column(mut self, heading: &'static str, text: impl Into<String>) -> Self {
        self.columns.push((heading, text.into()));
        self
    }

    pub fn get(&self, name: &str) -> Option<&Value> {
        self.fields.iter().find(|(key, _)| *key == name).map(|(_, value)| value)
    }

    pub fn columns(&self) -> &[(&'static str, String)] {
        &self.columns
    }
}

impl Serialize for Details {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.fields.iter().map(|(name, value)| (name, value)))
    }
}
