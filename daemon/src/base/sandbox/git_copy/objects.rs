//! Adds the objects that git has written in the sandbox to the repository.
//!
//! Each is checked against its name after it has left the sandbox's reach. Git trusts an object
//! that it already has, so a wrong one would spoil the person's later commit of the right one.

use std::fs::{self, File, Permissions};
use std::io::{self, BufRead, BufReader, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use flate2::bufread::ZlibDecoder;
use ring::digest::{self, Algorithm};
use tempfile::NamedTempFile;
use wstack_api::resolved;

use super::listing::{Entries, Stamp, files_under, is_absent};
use super::places::Places;
use super::staged::is_object_name;

/// How long a program may take from finding or making something to using it.
const GRACE: Duration = Duration::from_secs(2);
/// The files that git keeps beside a pack. The index comes first, since git finds a pack by it.
const PACK_ENDINGS: [&str; 6] = ["idx", "pack", "rev", "bitmap", "mtimes", "promisor"];

/// The files and folders of the copy that the repository has no more need of.
#[derive(Default)]
pub struct Imported {
    files: Vec<PathBuf>,
    folders: Vec<PathBuf>,
    /// Why a pack was left in the copy. That matters only if something needs its objects.
    pub failure: Option<io::Error>,
}

impl Imported {
    /// Adds all of the copy's sound objects to the repository. None that it has is changed.
    pub fn all_in(places: &Places) -> io::Result<Self> {
        let mut imported = Self::default();
        let objects = places.copy.join("objects");
        for folder in Entries::of(&objects, "")?.folders {
            if folder == "pack" {
                imported.add_packs(places)?;
            } else if folder.len() == 2 {
                imported.add_loose(&folder, places)?;
            }
        }
        imported.add_large_files(places)?;
        Ok(imported)
    }

    /// Removes them from the copy. Git in the sandbox then finds the repository's.
    pub fn remove_from_copy(self) {
        for file in self.files {
            _ = resolved::remove_file(&file);
        }
        for folder in self.folders {
            _ = resolved::remove_dir(&folder);
        }
    }

    fn add_loose(&mut self, folder: &str, places: &Places) -> io::Result<()> {
        let objects = places.copy.join("objects");
        for path in Entries::of(&objects, folder)?.files.into_keys() {
            let name = path.replace('/', "");
            if is_object_name(&name) {
                let source = objects.join(&path);
                let target = places.common.join("objects").join(&path);
                add(&source, &target, |file| is_object_named(file, &name))?;
                self.files.push(source);
            }
        }
        let folder = objects.join(folder);
        if Stamp::of(&folder).is_some_and(|stamp| stamp.is_older_than(GRACE)) {
            self.folders.push(folder);
        }
        Ok(())
    }

    fn add_packs(&mut self, places: &Places) -> io::Result<()> {
        let objects = places.copy.join("objects");
        for path in Entries::of(&objects, "pack")?.files.into_keys() {
            if path.starts_with("pack/pack-") && path.ends_with(".idx") {
                let index = objects.join(&path);
                if let Err(cause) = add_pack(&index, places) {
                    let message = format!("cannot take in `{path}`: {cause}");
                    self.failure = Some(io::Error::other(message));
                    continue;
                }
                let files = PACK_ENDINGS.map(|ending| index.with_extension(ending));
                self.files.extend(files);
            }
        }
        Ok(())
    }

    /// Adds the files of Git LFS, each of which is named by the SHA-256 of its content.
    fn add_large_files(&mut self, places: &Places) -> io::Result<()> {
        let store = places.copy.join("lfs/objects");
        for (path, stamp) in files_under(&store, &[])? {
            let name = path.rsplit('/').next().unwrap_or_default();
            if !is_object_name(name) || path != format!("{}/{}/{name}", &name[..2], &name[2..4]) {
                continue;
            }
            let source = store.join(&path);
            let target = places.common.join("lfs/objects").join(&path);
            add(&source, &target, |file| {
                Ok(digest_of(file, &digest::SHA256, &[])? == name)
            })?;
            // Git LFS copies a file in from the repository before it reads it.
            if stamp.is_older_than(GRACE) {
                let folders = source.ancestors().skip(1).take(2);
                self.folders.extend(folders.map(Path::to_owned));
                self.files.push(source);
            }
        }
        Ok(())
    }
}

/// Copies a file to `target` if that is missing, and if the copy is sound.
fn add(
    source: &Path,
    target: &Path,
    is_sound: impl FnOnce(File) -> io::Result<bool>,
) -> io::Result<()> {
    if let Ok(existing) = File::open(target) {
        // `git gc` spares an object that nothing names yet only while it is young.
        _ = existing.set_modified(SystemTime::now());
        return Ok(());
    }
    let folder = target.parent().unwrap_or(target);
    let Some(copy) = copy_into(folder, source, "")? else {
        return Ok(());
    };
    if is_sound(File::open(copy.path())?)? {
        copy.persist(target)?;
    }
    Ok(())
}

/// Has git index a copy of the pack, which works out the name of each object anew.
fn add_pack(index: &Path, places: &Places) -> io::Result<()> {
    let folder = places.common.join("objects/pack");
    let Some(pack) = copy_into(&folder, &index.with_extension("pack"), ".pack")? else {
        return Ok(());
    };
    let new_index = temporary_file(&folder, ".idx")?.into_temp_path();
    fs::remove_file(&new_index)?;
    let index_name = new_index.to_string_lossy();
    let pack_name = pack.path().to_string_lossy();
    let indexing = [
        "-c",
        "pack.writeReverseIndex=false",
        "index-pack",
        "-o",
        &index_name,
        &pack_name,
    ];
    let name = places.run(&places.common, &indexing)?;
    let target = folder.join(format!("pack-{name}.pack"));
    if target.with_extension("idx").exists() {
        return Ok(());
    }
    // In a partial clone, this marks a pack whose objects may name ones that were never fetched.
    if index.with_extension("promisor").exists() {
        File::create(target.with_extension("promisor"))?;
    }
    pack.as_file().sync_all()?;
    pack.persist(&target)?;
    Ok(new_index.persist(target.with_extension("idx"))?)
}

/// Copies a file into a folder of the repository under a temporary name, unless it has gone.
fn copy_into(folder: &Path, source: &Path, ending: &str) -> io::Result<Option<NamedTempFile>> {
    let mut source = match resolved::open(source) {
        Err(cause) if is_absent(&cause) => return Ok(None),
        opened => opened?,
    };
    let mut copy = temporary_file(folder, ending)?;
    io::copy(&mut source, copy.as_file_mut())?;
    Ok(Some(copy))
}

/// Creates a file that `git gc` clears away if the daemon is killed before it is renamed.
fn temporary_file(folder: &Path, ending: &str) -> io::Result<NamedTempFile> {
    let create = || {
        fs::create_dir_all(folder)?;
        tempfile::Builder::new()
            .prefix("tmp_obj_")
            .suffix(ending)
            .permissions(Permissions::from_mode(0o444))
            .tempfile_in(folder)
    };
    // `git gc` removes the folders that are empty.
    create().or_else(|_| create())
}

/// Whether a file is the loose object of this name, and nothing more.
fn is_object_named(file: File, name: &str) -> io::Result<bool> {
    const MAX_HEADER_BYTES: u64 = 32;
    let algorithm = match name.len() {
        40 => &digest::SHA1_FOR_LEGACY_USE_ONLY,
        _ => &digest::SHA256,
    };
    let mut content = BufReader::new(ZlibDecoder::new(BufReader::new(file)));
    let mut header = Vec::new();
    let mut start = content.by_ref().take(MAX_HEADER_BYTES);
    let read = start.read_until(0, &mut header);
    match read.and_then(|_| digest_of(&mut content, algorithm, &header)) {
        Ok(digest) if digest == name => {}
        Err(cause) if cause.raw_os_error().is_some() => return Err(cause),
        _ => return Ok(false),
    }
    let decoder = content.get_mut();
    let size = decoder.total_out() - header.len() as u64;
    let is_described = ["blob", "tree", "commit", "tag"]
        .iter()
        .any(|kind| header == format!("{kind} {size}\0").as_bytes());
    Ok(is_described && decoder.get_mut().fill_buf()?.is_empty())
}

/// Returns the digest of `start` and all that follows it in `rest`, in hexadecimal.
fn digest_of(
    mut rest: impl Read,
    algorithm: &'static Algorithm,
    start: &[u8],
) -> io::Result<String> {
    let mut context = digest::Context::new(algorithm);
    context.update(start);
    let mut buffer = vec![0; 64 << 10];
    while let length @ 1.. = rest.read(&mut buffer)? {
        context.update(&buffer[..length]);
    }
    let digest = context.finish();
    let digits = digest.as_ref().iter().map(|byte| format!("{byte:02x}"));
    Ok(String::from_iter(digits))
}
