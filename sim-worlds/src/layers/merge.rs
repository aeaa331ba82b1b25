//! Edits a world's TOML, and keeps its comments and its order. What is added comes after what is
//! there, however either is written.

use sim_import::wording::unknown;
use toml_edit::{DocumentMut, Item, Key, Table, TableLike, Value};

/// Merges `changes` into `base`. Tables are merged key by key, and any other value is replaced.
pub(crate) fn extend(base: &mut DocumentMut, changes: DocumentMut) {
    for name in ["population", "network"] {
        let table = changes.get(name).and_then(Item::as_table_like);
        for (key, value) in table.iter().flat_map(|table| table.iter()) {
            remove_obsolete_keys(base, [name, key], value.as_str());
        }
    }
    merge(base.as_item_mut(), changes.as_item());
}

fn merge(base: &mut Item, changes: &Item) {
    let Some(table) = changes.as_table_like() else { return };
    for (key, new) in table.iter().filter_map(|(key, _)| table.get_key_value(key)) {
        match base.as_table_like_mut().and_then(|base| base.get_mut(key)) {
            Some(old) if old.is_table_like() && new.is_table_like() => merge(old, new),
            _ => insert(base, key, new.clone()),
        }
    }
}

/// Sets a key as a flag does, and removes the keys that the new one makes obsolete.
pub(crate) fn set(world: &mut DocumentMut, path: &[String], value: Value) -> Result<(), String> {
    if let [table, key] = path {
        remove_obsolete_keys(world, [table, key], value.as_str());
    }
    put(world, path, value)
}

/// Sets a key, and creates any tables that lead to it.
pub(crate) fn put(world: &mut DocumentMut, path: &[String], value: Value) -> Result<(), String> {
    let (last, parents) = path.split_last().ok_or("it is not a dotted key")?;
    let mut item = world.as_item_mut();
    for parent in parents {
        if item.get(parent).is_none() {
            let mut new = Table::new();
            new.set_implicit(true);
            insert(item, &Key::new(parent), Item::Table(new));
        }
        let next = item.get_mut(parent).filter(|next| next.is_table_like());
        item = next.ok_or_else(|| format!("`{parent}` is not a table"))?;
    }
    insert(item, &Key::new(last), Item::Value(value));
    Ok(())
}

pub(crate) fn remove(world: &mut DocumentMut, path: &[String]) -> Result<(), String> {
    let mut table: &mut dyn TableLike = world.as_table_mut();
    for (depth, key) in path.iter().enumerate() {
        if !table.contains_key(key) {
            return Err(unknown("key", key, table.iter().map(|(key, _)| key)));
        } else if depth + 1 == path.len() {
            table.remove(key);
            break;
        }
        let next = table.get_mut(key).and_then(Item::as_table_like_mut);
        table = next.ok_or_else(|| format!("`{key}` is not a table"))?;
    }
    Ok(())
}

/// Removes the inherited keys that have no meaning beside a new key.
fn remove_obsolete_keys(world: &mut DocumentMut, key: [&str; 2], value: Option<&str>) {
    let obsolete: &[&str] = match (key, value) {
        (["population", "file"], _) => &["population.size"],
        (["network", "file"], _) => &[
            "population.size",
            "network.shape",
            "network.degree",
            "network.rewiring",
            "network.by",
            "network.homophily",
        ],
        (["network", "shape"], Some("small_world")) => &["network.by", "network.homophily"],
        (["network", "shape"], Some("blocks")) => &["network.rewiring"],
        (["network", "shape"], _) => &["network.rewiring", "network.by", "network.homophily"],
        _ => &[],
    };
    for key in obsolete {
        let _ = remove(world, &key.split('.').map(Into::into).collect::<Vec<_>>());
    }
}

/// Inserts or replaces one key of a table, in a form that keeps the order of the keys.
fn insert(parent: &mut Item, key: &Key, mut new: Item) {
    let has_header = |item: &Item| item.as_table().is_some_and(|table| !table.is_dotted());
    // A table's plain keys are written before its headers, so a table that follows a header needs a
    // header of its own.
    if let Some(table) = parent.as_table()
        && new.is_table_like()
        && table.get(key).map_or(table.iter().any(|(_, item)| has_header(item)), has_header)
    {
        new = new.into_table().map_or_else(|same| same, Item::Table);
        new.as_table_mut().into_iter().for_each(|table| table.set_dotted(false));
    }
    clear_positions(&mut new);
    if !parent.is_table() {
        new = new.into_value().map_or_else(|same| same, Item::Value);
    }
    match parent.as_table_like_mut() {
        // Assigning in place keeps the comment above the key. That is not possible if a value
        // becomes a header, or the reverse.
        Some(table) if table.get(key).is_some_and(|old| old.is_value() == new.is_value()) => {
            *table.entry(key).or_insert(Item::None) = new;
        }
        Some(table) => drop(table.insert(key, new)),
        None => {}
    }
}

/// Clears the positions of an item's tables, so that each is written after the table before it.
fn clear_positions(item: &mut Item) {
    let tables: Vec<&mut Table> = match item {
        Item::Table(table) => vec![table],
        Item::ArrayOfTables(tables) => tables.iter_mut().collect(),
        _ => Vec::new(),
    };
    for table in tables {
        table.set_position(None);
        table.iter_mut().for_each(|(_, item)| clear_positions(item));
    }
}

/// Splits a dotted key into its parts.
pub(crate) fn parts(key: &str) -> Result<Vec<String>, String> {
    let keys = Key::parse(key).map_err(|_| "it is not a dotted key")?;
    Ok(keys.iter().map(|key| key.get().into()).collect())
}
