//! What the cases of all window systems do alike.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use scoria_harness::present::{NativeWindow, Surface, Swapchain};
use scoria_harness::{Buffer, Commands, Gpu, Image, Options, Semaphore, Submission, vk};

use crate::picture::{MARGIN, Picture, colour_bits};
use crate::process::eventually;

pub const FORMAT: vk::Format = vk::Format::B8G8R8A8_UNORM;
/// Neither is a multiple of a block or a vector.
pub const SIZE: [u32; 2] = [131, 77];
pub const MODES: [vk::PresentModeKHR; 4] = [
    vk::PresentModeKHR::FIFO,
    vk::PresentModeKHR::MAILBOX,
    vk::PresentModeKHR::IMMEDIATE,
    vk::PresentModeKHR::FIFO_RELAXED,
];
pub const REFRESH: Duration = Duration::from_nanos(1_000_000_000 / 60);

/// Whether a swapchain is suboptimal, or why it has failed.
pub type Status = Result<bool, vk::Result>;

pub trait Window {
    fn native(&self) -> NativeWindow;

    fn screenshot(&self) -> Picture;

    fn surface<'a>(&'a self, gpu: &'a Gpu) -> Surface<'a> {
        // SAFETY: the surface borrows the window, which keeps its connection.
        unsafe { gpu.surface(self.native()) }
    }

    #[track_caller]
    fn expect(&self, picture: &Picture) {
        eventually(|| self.screenshot().matches(picture));
    }
}

pub fn gpu() -> Gpu {
    Gpu::new(Options { validate: true, presents: true, ..Default::default() })
}

pub fn swapchain<'s>(surface: &'s Surface<'_>, size: [u32; 2], mode: vk::PresentModeKHR) -> Swapchain<'s> {
    assert_eq!(surface.is_supported(), Ok(true));
    surface.swapchain(surface.swapchain_info(FORMAT, size).present_mode(mode)).expect("vkCreateSwapchainKHR")
}

/// An acquired image, and commands that will paint it.
pub struct Frame<'s> {
    swapchain: &'s Swapchain<'s>,
    pub index: u32,
    is_suboptimal: bool,
    acquired: Semaphore<'s>,
    pub painted: Semaphore<'s>,
    work: Option<(Commands<'s>, Buffer<'s>)>,
}

impl<'s> Frame<'s> {
    pub fn acquire(swapchain: &'s Swapchain<'_>) -> Result<Self, vk::Result> {
        let (acquired, painted) = (swapchain.gpu.binary_semaphore(), swapchain.gpu.binary_semaphore());
        let (index, is_suboptimal) = swapchain.acquire(u64::MAX, Some(&acquired), None)?;
        Ok(Self { swapchain, index, is_suboptimal, acquired, painted, work: None })
    }

    pub fn image(&self) -> &'s Image<'s> {
        &self.swapchain.images[self.index as usize]
    }

    /// Adds to `batch` a clear for the picture's margin, and a copy for the rest.
    pub fn paint(&mut self, image: &Image<'_>, picture: &Picture, batch: Submission) {
        let texel_bytes = if image.info.format == vk::Format::R5G6B5_UNORM_PACK16 { 2 } else { 4 };
        let [width, height] = picture.size.map(|length| length - 2 * MARGIN);
        let texels = (0..width * height).map(|index| picture.at(MARGIN + index % width, MARGIN + index / width));
        let texels = texels.map(|pixel| pixel ^ !colour_bits(image.info.format));
        let bytes: Vec<u8> = texels.flat_map(|texel| texel.to_le_bytes().into_iter().take(texel_bytes)).collect();
        let source = self.swapchain.gpu.upload(&bytes);
        let corner = vk::Offset3D { x: MARGIN as i32, y: MARGIN as i32, z: 0 };
        let region = image.region(0).image_offset(corner).image_extent(vk::Extent3D { width, height, depth: 1 });
        let commands = self.swapchain.record(image, |commands| {
            commands.clear(image, image.range(), [1f32.to_bits(); 4]).barrier().copy_to_image(
                &source,
                image,
                &[region],
            );
        });
        self.swapchain.gpu.submit(&batch.wait(&self.acquired, 0).then(&commands).signal(&self.painted, 0), None);
        self.work = Some((commands, source));
    }

    pub fn present(&self, changed: &[vk::RectLayerKHR]) -> Status {
        let (status, _) = self.swapchain.gpu.present(&[(self.swapchain, self.index)], &self.painted, changed);
        Ok(status? || self.is_suboptimal)
    }
}

impl Drop for Frame<'_> {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.swapchain.gpu.wait_for_queue();
        }
    }
}

pub fn show_changes(swapchain: &Swapchain<'_>, picture: &Picture, changed: &[vk::RectLayerKHR]) -> Status {
    let mut frame = Frame::acquire(swapchain)?;
    frame.paint(frame.image(), picture, Submission::default());
    frame.present(changed)
}

pub fn show(swapchain: &Swapchain<'_>, picture: &Picture) -> Status {
    show_changes(swapchain, picture, &[])
}

fn known_picture(swapchain: &Swapchain<'_>, seed: u64) -> Picture {
    let [width, height, _] = swapchain.images[0].size(0);
    Picture::known(swapchain.images[0].info.format, [width, height], seed)
}

/// Shows different pictures, and gives the last.
pub fn play(swapchain: &Swapchain<'_>, frames: u32) -> Picture {
    static SEED: AtomicU64 = AtomicU64::new(1);
    let pictures = (0..frames).map(|_| known_picture(swapchain, SEED.fetch_add(1, Relaxed)));
    pictures.inspect(|picture| assert_eq!(show(swapchain, picture), Ok(false))).reduce(|_, last| last).unwrap()
}

/// Shows pictures until a call reports something.
pub fn first_complaint(swapchain: &Swapchain<'_>) -> Status {
    let picture = known_picture(swapchain, 0);
    eventually(|| {
        Some(show(swapchain, &picture)).filter(|&status| status != Ok(false)).ok_or("every call succeeds".into())
    })
}

/// In each mode, a first picture appears, and so does the last of several rounds of the images.
pub fn every_mode(window: &impl Window) {
    let gpu = gpu();
    let surface = window.surface(&gpu);
    for mode in MODES {
        let swapchain = swapchain(&surface, SIZE, mode);
        window.expect(&play(&swapchain, 1));
        window.expect(&play(&swapchain, 7));
    }
}

pub fn fifo_is_paced(window: &impl Window) {
    const FRAMES: u32 = 30;
    let gpu = gpu();
    let surface = window.surface(&gpu);
    let swapchain = swapchain(&surface, [8, 8], vk::PresentModeKHR::FIFO);
    let start = Instant::now();
    play(&swapchain, FRAMES);
    // The last frames may be queued still, and the first may come at the end of a refresh.
    assert!(start.elapsed() >= (FRAMES - 5) * REFRESH, "{FRAMES} frames took only {:?}", start.elapsed());
}

/// A frame that waits for the host is queued, and appears once the host has signalled.
pub fn presenting_waits_for_no_signal(surface: &Surface<'_>, expect: impl Fn(&Picture)) {
    let swapchain = swapchain(surface, SIZE, vk::PresentModeKHR::FIFO);
    let (before, after, gate) = (play(&swapchain, 1), Picture::known(FORMAT, SIZE, 0), surface.gpu.timeline(0));
    let mut frame = Frame::acquire(&swapchain).unwrap();
    frame.paint(frame.image(), &after, Submission::default().wait(&gate, 1));
    let start = Instant::now();
    assert_eq!(frame.present(&[]), Ok(false));
    assert!(start.elapsed() < Duration::from_secs(5), "presenting has waited, and given up");
    std::thread::sleep(3 * REFRESH);
    expect(&before);
    gate.signal(1);
    expect(&after);
}

/// Replaces a swapchain of [`SIZE`] with others, each while the old has frames queued.
pub fn resizing(window: &impl Window, sizes: [[u32; 2]; 2], resize: impl Fn(&Surface<'_>, &Swapchain<'_>, [u32; 2])) {
    let gpu = gpu();
    let surface = window.surface(&gpu);
    let mut old = swapchain(&surface, SIZE, vk::PresentModeKHR::FIFO);
    window.expect(&play(&old, 2));
    for size in sizes {
        play(&old, 3);
        resize(&surface, &old, size);
        let new = surface.swapchain(surface.swapchain_info(FORMAT, size).old_swapchain(old.handle)).unwrap();
        let picture = play(&new, 1);
        old = new;
        window.expect(&picture);
    }
}
