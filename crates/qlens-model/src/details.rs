use std::sync::Arc;

use serde::de::IntoDeserializer;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value};

use crate::name::Received;

/// What only one scheduler knows about a row, such as a workflow or a LocalQueue.
///
/// It lets a report carry these facts without knowing which scheduler gave them.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Details {
    /// Shared, since each row of a report repeats those of its job.
    fields: Arc<Vec<(&'static str, Value)>>,
    columns: Vec<(&'static str, String)>,
}

impl Details {
    /// Adds a field to the row in JSON and CSV. Its name must not be one that the row has.
    #[must_use]
    pub fn field(mut self, name: &'static str, value: impl Into<Value>) -> Self {
        let fields = Arc::make_mut(&mut self.fields);
        // A long queue has details for each job, so little room is kept spare.
        fields.reserve_exact(if fields.len() == fields.capacity() { 4 } else { 0 });
        fields.push((name, value.into()));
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

/// Takes every field that the row itself does not have.
impl<'de> Deserialize<'de> for Details {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let field =
            |(name, value): (String, Value)| Ok((Received::deserialize(name.into_deserializer())?.0, value));
        let fields =
            Map::deserialize(deserializer)?.into_iter().map(field).collect::<Result<_, D::Error>>()?;
        Ok(Self { fields: Arc::new(fields), columns: Vec::new() })
    }
}

/// A row's table cells, which are no part of its JSON. A server sends them apart to a client.
#[derive(Debug, Clone, Default, Serialize)]
pub struct Cells(Vec<(&'static str, String)>);

impl<'de> Deserialize<'de> for Cells {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let cells = Vec::<(Received, String)>::deserialize(deserializer)?;
        Ok(Self(cells.into_iter().map(|(Received(heading), text)| (heading, text)).collect()))
    }
}

impl Details {
    /// Puts these cells in place of its own, and returns those.
    pub fn swap_cells(&mut self, cells: Cells) -> Cells {
        Cells(std::mem::replace(&mut self.columns, cells.0))
    }
}
