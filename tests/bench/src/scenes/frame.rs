//! A finished picture, and how far another driver's may differ from it.

use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use anyhow::{Result, ensure};

/// Of 255. Vulkan leaves this much to filter weights, the level of detail and the rounding of each blend.
const TOLERANCE: u8 = 8;
/// The share of pixels that may differ by more: sub-pixel precision moves edges, and rounding flips tests.
const MOVED_SHARE: f64 = 0.015;
/// The share that may also lie outside the range of the nine nearest pixels.
const STRAY_SHARE: f64 = 0.001;
/// Rounding goes both ways, so a channel's mean hardly moves.
const BIAS: f64 = 1.0;

#[derive(Clone, PartialEq)]
pub struct Frame {
    pub size: [u32; 2],
    /// RGBA, by rows.
    pub pixels: Vec<[u8; 4]>,
}

impl Frame {
    pub fn save(&self, path: &Path) -> Result<()> {
        let mut encoder = png::Encoder::new(File::create(path)?, self.size[0], self.size[1]);
        encoder.set_color(png::ColorType::Rgba);
        encoder.set_compression(png::Compression::Fast);
        Ok(encoder.write_header()?.write_image_data(self.pixels.as_flattened())?)
    }

    /// Reads what [`Self::save`] wrote.
    pub fn load(path: &Path) -> Result<Self> {
        let mut reader = png::Decoder::new(BufReader::new(File::open(path)?)).read_info()?;
        let (width, height) = reader.info().size();
        let mut pixels = vec![[0; 4]; (width * height) as usize];
        reader.next_frame(pixels.as_flattened_mut())?;
        Ok(Self { size: [width, height], pixels })
    }

    pub fn compare(&self, expected: &Self) -> Result<()> {
        let (width, count) = (self.size[0] as usize, self.pixels.len() as f64);
        let moved =
            Vec::from_iter((0..self.pixels.len()).filter(|&at| !lies_among(self.pixels[at], &[expected.pixels[at]])));
        let stray =
            Vec::from_iter(moved.iter().copied().filter(|&at| !lies_among(self.pixels[at], &expected.around(at))));
        for (wrong, share) in [(stray, STRAY_SHARE), (moved, MOVED_SHARE)] {
            let Some(&at) = wrong.get(wrong.len() / 2) else { continue };
            let (place, got, want) = ((at % width, at / width), self.pixels[at], expected.pixels[at]);
            ensure!(
                wrong.len() as f64 <= share * count,
                "{} wrong pixels; {place:?} is {got:?}, not {want:?}",
                wrong.len()
            );
        }
        for channel in 0..4 {
            let (got, want) = (self.mean(channel), expected.mean(channel));
            ensure!((got - want).abs() <= BIAS, "channel {channel} averages {got:.1}, not {want:.1}");
        }
        Ok(())
    }

    fn mean(&self, channel: usize) -> f64 {
        self.pixels.iter().map(|pixel| f64::from(pixel[channel])).sum::<f64>() / self.pixels.len() as f64
    }

    fn around(&self, at: usize) -> [[u8; 4]; 9] {
        let [width, height] = self.size.map(|length| length as usize);
        let near = |centre: usize, step: usize, length: usize| (centre + step).clamp(1, length) - 1;
        std::array::from_fn(|index| {
            self.pixels[near(at / width, index / 3, height) * width + near(at % width, index % 3, width)]
        })
    }
}

fn lies_among(pixel: [u8; 4], others: &[[u8; 4]]) -> bool {
    (0..4).all(|channel| {
        others.iter().any(|other| other[channel].saturating_sub(TOLERANCE) <= pixel[channel])
            && others.iter().any(|other| other[channel].saturating_add(TOLERANCE) >= pixel[channel])
    })
}
