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
fn look_up_all(context: &Context<Reader>, addresses: &[u64]) -> Result<(usize, u64)> {
    let (mut frame_count, mut lines) = (0, 0);
    let mut chain = Vec::new();
    for &address in addresses {
        chain.clear();
        let mut frames = context.find_frames(address)?;
        while let Some(frame) = frames.next()? {
            chain.push(frame);
        }
        frame_count += chain.len();
        let line = chain.first().and_then(|frame| frame.location.as_ref()?.line);
        lines += u64::from(line.unwrap_or(0));
    }
    Ok((frame_count, lines))
}

fn main() -> Result<()> {
    let [_, debug_file, address_file]: [String; 3] = Vec::from_iter(env::args())
        .try_into()
        .map_err(|_| "usage: gimli-peer DEBUG_FILE ADDRESS_FILE")?;
    let addresses = fs::read_to_string(address_file)?
        .lines()
        .map(|line| u64::from_str_radix(line.trim_start_matches("0x"), 16))
        .collect::<std::result::Result<Vec<_>, _>>()?;

    let bytes = unsafe { memmap2::Mmap::map(&fs::File::open(debug_file)?)? };
    let file = object::File::parse(&*bytes)?;
    let sections = Dwarf::load(|id| match file.section_by_name(id.name()) {
        // Locations of variables are large, and no lookup reads them.
        Some(section) if !id.name().starts_with(".debug_loc") => section.uncompressed_data(),
        _ => Ok(Default::default()),
    })?;
    let context = Context::from_dwarf(sections.borrow(|data| Reader::new(data, LittleEndian)))?;

    // The first pass parses the units.
    let mut totals = look_up_all(&context, &addresses)?;
    let mut best_ns = u128::MAX;
    for _ in 0..PASSES {
        let started = Instant::now();
        totals = look_up_all(&context, &addresses)?;
        best_ns = best_ns.min(started.elapsed().as_nanos());
    }

    let ns = best_ns as f64 / addresses.len() as f64;
    println!(r#"{{"ns": {:.1}, "frames": {}, "lines": {}}}"#, ns, totals.0, totals.1);
    Ok(())
}
