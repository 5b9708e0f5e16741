//! Times gimli's addr2line, warm and in process, on the work of ../../drivers/lookup.c.

use std::error::Error;
use std::time::Instant;
use std::{env, fs};

use addr2line::gimli::{Dwarf, EndianSlice, LittleEndian};
use addr2line::object::{self, Object, ObjectSection};
use addr2line::Context;

const PASSES: usize = 10;

type Reader<'a> = EndianSlice<'a, LittleEndian>;
type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// Returns the number of frames and the sum of the innermost lines.
fn look_up_all(contexts: &[Context<Reader>], addresses: &[(u64, usize)]) -> Result<(usize, u64)> {
    let (mut frame_count, mut lines) = (0, 0);
    let mut chain = Vec::new();
    for &(address, module) in addresses {
        chain.clear();
        let mut frames = contexts[module].find_frames(address)?;
        while let Some(frame) = frames.next()? {
            chain.push(frame);
        }
        frame_count += chain.len();
        let line = chain
            .first()
            .and_then(|frame| frame.location.as_ref()?.line);
        lines += u64::from(line.unwrap_or(0));
    }
    Ok((frame_count, lines))
}

/// A line has an address in hex and, if there are several modules, the number of its own.
fn parse_address(line: &str) -> Result<(u64, usize)> {
    let (address, module) = line.split_once(' ').unwrap_or((line, "0"));
    let address = u64::from_str_radix(address.trim_start_matches("0x"), 16)?;
    Ok((address, module.parse()?))
}

/// The file and its sections stay until the program ends.
fn open(debug_file: &str) -> Result<Context<Reader<'static>>> {
    let bytes = unsafe { memmap2::Mmap::map(&fs::File::open(debug_file)?)? };
    let file = object::File::parse(&**Box::leak(Box::new(bytes)))?;
    let sections = Dwarf::load(|id| match file.section_by_name(id.name()) {
        // Locations of variables are large, and no lookup reads them.
        Some(section) if !id.name().starts_with(".debug_loc") => section.uncompressed_data(),
        _ => Ok(Default::default()),
    })?;
    let dwarf = Box::leak(Box::new(sections)).borrow(|data| Reader::new(data, LittleEndian));
    Ok(Context::from_dwarf(dwarf)?)
}

fn main() -> Result<()> {
    let arguments = Vec::from_iter(env::args().skip(1));
    let (address_file, debug_files) = arguments
        .split_last()
        .ok_or("usage: gimli-peer DEBUG_FILE... ADDRESS_FILE")?;
    let text = fs::read_to_string(address_file)?;
    let addresses: Vec<_> = text.lines().map(parse_address).collect::<Result<_>>()?;
    let contexts = debug_files.iter().map(|path| open(path));
    let contexts: Vec<_> = contexts.collect::<Result<_>>()?;

    // The first pass parses the units.
    let mut totals = look_up_all(&contexts, &addresses)?;
    let mut best_ns = u128::MAX;
    for _ in 0..PASSES {
        let started = Instant::now();
        totals = look_up_all(&contexts, &addresses)?;
        best_ns = best_ns.min(started.elapsed().as_nanos());
    }

    let ns = best_ns as f64 / addresses.len() as f64;
    println!(
        r#"{{"ns": {:.1}, "frames": {}, "lines": {}}}"#,
        ns, totals.0, totals.1
    );
    Ok(())
}
