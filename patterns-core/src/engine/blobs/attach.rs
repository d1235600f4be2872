//! Deciding which attachments an entity owns after a write.

use std::sync::Arc;

use super::pointer::{BlobRef, Ticket};
use crate::{
    engine::{
        catalog::CollectionState,
        format::{EntityKey, OwnedBlob},
    },
    model::{Error, Properties, Result, quoted},
};

/// The ticket of each new attachment, with its id.
pub(crate) type Tickets = Vec<(u128, Arc<Ticket>)>;

/// The attachments of an entity that owned `owned` and now has these properties, with these
/// pointers among them; and the tickets of those that are new.
pub(crate) fn attach(
    collection: &CollectionState,
    key: &EntityKey,
    owned: &[OwnedBlob],
    (properties, pointers): (&Properties, &[BlobRef]),
) -> Result<(Vec<OwnedBlob>, Tickets)> {
    let (mut attached, mut tickets) = (Vec::<OwnedBlob>::new(), Vec::new());
    for pointer in pointers {
        let refuse = |why: &str| {
            let (entity, name) = (collection.describe(key), quoted(&pointer.name));
            Error::invalid(format!("{entity} cannot point to blob {name}: {why}"))
        };
        let id = match collection.parse_blob_name(&pointer.name) {
            Some((uploaded_for, id)) if uploaded_for == *key => id,
            _ => return Err(refuse("it was uploaded for another entity")),
        };
        // A pointer that has been through serde, as to a client and back, may say anything.
        let known = attached.iter().chain(owned).find(|blob| blob.id == id);
        if known.is_some_and(|blob| (blob.len, blob.sha256) != (pointer.len, pointer.sha256)) {
            return Err(refuse("the pointer's length or checksum was altered"));
        }
        if attached.iter().any(|blob| blob.id == id) {
            continue;
        }
        if !owned.iter().any(|blob| blob.id == id) {
            let ticket = pointer.ticket.clone().filter(|ticket| ticket.is_valid());
            let gone = || refuse("it was removed or its upload has expired; upload it again");
            tickets.push((id, ticket.ok_or_else(gone)?));
        }
        attached.push(OwnedBlob { id, len: pointer.len, sha256: pointer.sha256, value: None });
    }
    // A pointer in a property that this version of the type does not know keeps its blob.
    for blob in owned {
        if !attached.iter().any(|kept| kept.id == blob.id) {
            let name = collection.blob_name(key, blob.id)?;
            let mut texts = properties.values().filter_map(|value| value.as_str());
            attached.extend(texts.any(|text| text.contains(&name)).then(|| blob.clone()));
        }
    }
    Ok((attached, tickets))
}
