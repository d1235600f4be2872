//! Blobs that entities own: attachments, which fields point to, and offloaded values.
//!
//! A blob's name is used once. It is uploaded before the commit that points to it, and deleted
//! after the commit that drops it; after an unknown outcome nothing is deleted.

mod attach;
mod check;
mod names;
mod offload;
mod origin;
mod pointer;
mod rehome;
mod transfer;

pub(crate) use attach::{Tickets, attach};
pub(crate) use check::{SHORTEST_GRACE, check_attachment, is_lost, sweep_blobs};
pub(crate) use names::{blob_folder, blobs_of, parse_name, pointer_in};
pub(crate) use offload::{Upload, Uploaded, Uploads, offload};
pub use pointer::BlobRef;
pub(crate) use pointer::{Ticket, collect_refs};
pub(crate) use rehome::Copies;
pub(crate) use transfer::{delete_blobs, download, fetch_value, upload, upload_stream};
