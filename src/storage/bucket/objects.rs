//! Reads, writes, lists and removes whole objects by URL. Every call blocks until it has its answer.

use std::io::{self, ErrorKind};
use std::ops::ControlFlow;

use bytes::Bytes;

#[cfg(feature = "s3")]
use super::s3::connect;
use super::store::{Object, Page, Store};
use super::url::ObjectUrl;
use crate::error::{IoContext, Result};
use crate::protocol::Stamp;
use crate::protocol::address::is_usable_key;
use crate::storage::disk::missing_is_none;

/// The most keys that S3 gives in one page of a listing.
const PAGE_KEYS: usize = 1000;

#[cfg(not(feature = "s3"))]
fn connect(_: &str) -> io::Result<&'static dyn Store> {
    Err(io::Error::new(ErrorKind::Unsupported, crate::protocol::address::NOT_BUILT))
}

/// The store to ask for this object.
pub fn store(url: &ObjectUrl) -> io::Result<&'static dyn Store> {
    if !url.is_usable() {
        return Err(io::Error::other(
            "its key holds `//`, `/./`, `/../` or a control character; rename the object, or list it \
             in the source's `exclude`",
        ));
    }
    connect(url.bucket())
}

pub fn head(url: &ObjectUrl) -> Result<Option<Object>> {
    let ask = |store: &'static dyn Store| match url.key() {
        "" => Ok(None),
        key if url.is_usable() => missing_is_none(store.head(key)),
        // Only a listing can show such a key.
        key => Ok(store.list(key, true, 1, None)()?.objects.into_iter().find(|it| it.key == key)),
    };
    connect(url.bucket()).and_then(ask).context("read", url.name())
}

pub fn get(url: &ObjectUrl) -> Result<Option<(Bytes, Object)>> {
    missing_is_none(store(url).and_then(|store| store.get(url.key())())).context("read", url.name())
}

pub fn put(url: &ObjectUrl, bytes: Vec<u8>) -> Result<()> {
    store(url).and_then(|store| store.put(url.key(), bytes.into())()).context("write", url.name())
}

/// Gives false if someone else has written the object. No other write may have the same `bytes`.
pub fn put_if_absent(url: &ObjectUrl, bytes: Vec<u8>) -> Result<bool> {
    Ok(compare_and_swap(url, None, bytes.into())?.is_some())
}

/// Replaces the object that has `etag`, or makes the first. Gives the new ETag, or `None` if someone
/// else has written. No other write may have the same `bytes`.
pub(super) fn compare_and_swap(
    url: &ObjectUrl,
    etag: Option<&str>,
    bytes: Bytes,
) -> Result<Option<String>> {
    match store(url).and_then(|store| store.put_if(url.key(), bytes.clone(), etag)) {
        // If an answer was lost, the retry has failed against the first try.
        Err(error) if error.kind() == ErrorKind::AlreadyExists => {
            Ok(get(url)?.filter(|(found, _)| *found == bytes).map(|(_, object)| object.etag))
        }
        written => written.map(Some).context("write", url.name()),
    }
}

/// Removes objects of one bucket. An object that is already gone is no error.
pub fn remove<'a>(urls: impl IntoIterator<Item = &'a ObjectUrl>) -> Result<()> {
    let mut urls = urls.into_iter().peekable();
    let Some(&first) = urls.peek() else { return Ok(()) };
    let keys = urls.map(|url| url.key().to_owned()).collect();
    store(first).and_then(|store| store.delete(keys)).context("remove", first.name())
}

fn each_page(
    folder: &ObjectUrl,
    (deep, most): (bool, usize),
    mut take: impl FnMut(Page) -> ControlFlow<()>,
) -> io::Result<()> {
    let (store, mut token) = (connect(folder.bucket())?, None);
    let prefix = if folder.key().is_empty() { String::new() } else { format!("{}/", folder.key()) };
    loop {
        let mut page = store.list(&prefix, deep, most, token)()?;
        token = page.next.take();
        if take(page).is_break() || token.is_none() {
            return Ok(());
        }
    }
}

/// Visits every object below a prefix, but for empty ones, which a console makes to stand for folders.
pub fn walk(folder: &ObjectUrl, mut take: impl FnMut(ObjectUrl, Stamp)) -> Result<()> {
    let listed = each_page(folder, (true, PAGE_KEYS), |page| {
        let filled = page.objects.iter().filter(|object| object.size > 0);
        filled.for_each(|object| take(folder.with_key(&object.key), object.stamp()));
        ControlFlow::Continue(())
    });
    listed.context("list", folder.name())
}

/// The names in a folder, each with whether it is a folder.
pub fn list(folder: &ObjectUrl) -> Result<Vec<(String, bool)>> {
    let mut names = Vec::new();
    let listed = each_page(folder, (false, PAGE_KEYS), |page| {
        let objects = page.objects.into_iter().map(|object| (object.key, false));
        let all = objects.chain(page.folders.into_iter().map(|key| (key, true)));
        for (key, is_folder) in all.filter(|(key, _)| key != folder.key() && is_usable_key(key)) {
            names.extend(key.rsplit('/').next().map(|name| (name.to_owned(), is_folder)));
        }
        ControlFlow::Continue(())
    });
    listed.context("read", folder.name()).map(|()| names)
}

/// Whether anything lies below a prefix. Unlike [`head`], this fails if the bucket does not exist.
pub fn is_folder(url: &ObjectUrl) -> Result<bool> {
    let mut is_any = false;
    let listed = each_page(url, (true, 1), |page| {
        is_any = !page.objects.is_empty();
        if is_any { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
    });
    listed.context("use", url.name()).map(|()| is_any)
}
