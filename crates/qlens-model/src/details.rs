use std::borrow::Cow;
use std::marker::PhantomData;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Map, Value};

/// A constant where it is made, and text when it comes from a server.
type Name = Cow<'static, str>;

/// What only one scheduler knows about a row, such as a workflow or a LocalQueue.
///
/// It lets a report carry these facts without knowing which scheduler gave them.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Details {
    /// Shared, since each row of a report repeats those of its job.
    fields: Arc<Vec<(Name, Value)>>,
    cells: Cells,
}

/// The name and type of a field in JSON and CSV. The name must not be one that the row has.
pub struct Key<T>(&'static str, PhantomData<T>);

impl<T> Key<T> {
    pub const fn new(name: &'static str) -> Self {
        Self(name, PhantomData)
    }
}

/// A row's table cells under their headings. They are no part of its JSON, so a server sends them apart.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Cells(Vec<(Name, String)>);

impl Details {
    #[must_use]
    pub fn with<T: Into<Value>>(mut self, Key(name, _): Key<T>, value: T) -> Self {
        let fields = Arc::make_mut(&mut self.fields);
        // A long queue has details for each job, so little room is kept spare.
        fields.reserve_exact(if fields.len() == fields.capacity() { 4 } else { 0 });
        fields.push((name.into(), value.into()));
        self
    }

    /// Adds a cell to the row in tables. A narrow terminal loses the last columns first, and a
    /// column that is empty in every row is not shown.
    #[must_use]
    pub fn column(mut self, heading: &'static str, text: impl Into<String>) -> Self {
        self.cells.0.push((heading.into(), text.into()));
        self
    }

    pub fn get<T: DeserializeOwned>(&self, Key(name, _): Key<T>) -> Option<T> {
        T::deserialize(&self.fields.iter().find(|(known, _)| known == name)?.1).ok()
    }

    /// The fields that are texts.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.fields.iter().filter_map(|(_, value)| value.as_str())
    }

    pub fn columns(&self) -> &[(Name, String)] {
        &self.cells.0
    }

    /// Puts these cells in place of its own, and returns those.
    pub fn swap_cells(&mut self, cells: Cells) -> Cells {
        std::mem::replace(&mut self.cells, cells)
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
        let fields = Map::deserialize(deserializer)?.into_iter().map(|(name, value)| (name.into(), value));
        Ok(Self { fields: Arc::new(fields.collect()), cells: Cells::default() })
    }
}
