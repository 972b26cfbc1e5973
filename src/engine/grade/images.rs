//! Makes an attempt's images fit one request to a judge, and keeps them legible.

use std::io::Cursor;

use image::{DynamicImage, ImageOutputFormat, ImageResult, Rgba, RgbaImage, imageops};

use super::contents::Picture;
use crate::base::limits::{ALL_IMAGES_BYTES, IMAGE_BYTES, IMAGE_PIXELS_PER_SIDE};
use crate::base::text::fair_share;

/// The parts of a tall image overlap by one pixel in so many, so that each line of text is whole in one.
const OVERLAP: u32 = 40;
const JPEG_QUALITY: u8 = 85;

/// An image as it is sent, or a part of one.
pub struct ImagePart {
    pub format: &'static str,
    pub bytes: Vec<u8>,
}

/// The parts of each of `images`, from top to bottom, or why it has none. There are at most `most` in all, which
/// must be enough for one each.
pub fn fit(images: &[Vec<u8>], most: usize) -> Vec<Result<Vec<ImagePart>, String>> {
    let wanted: Vec<_> = images.iter().map(|bytes| Picture::of(bytes).map_or(1, |it| parts_wanted(&it))).collect();
    let allowed = fair_share(wanted.iter().copied(), most).max(1);
    let total: usize = wanted.iter().map(|parts| allowed.min(*parts)).sum();
    let room = IMAGE_BYTES.min(ALL_IMAGES_BYTES / total.max(1) as u64) as usize;
    let fit_one = |(bytes, wanted): (&Vec<u8>, usize)| {
        let Picture { format, width, height } = Picture::of(bytes).ok_or("it is damaged")?;
        if bytes.len() <= room && width.max(height) <= IMAGE_PIXELS_PER_SIDE {
            return Ok(vec![ImagePart { format, bytes: bytes.clone() }]);
        }
        split(bytes, allowed.min(wanted) as u32, room).map_err(|cause| format!("it could not be scaled ({cause})"))
    };
    images.iter().zip(wanted).map(fit_one).collect()
}

/// A page in portrait is only scaled. Anything taller would then be too narrow to read.
fn parts_wanted(&Picture { width, height, .. }: &Picture) -> usize {
    height.div_ceil(IMAGE_PIXELS_PER_SIDE.max(width.saturating_mul(3) / 2)) as usize
}

fn split(bytes: &[u8], parts: u32, room: usize) -> ImageResult<Vec<ImagePart>> {
    let image = image::load_from_memory(bytes)?;
    let step = image.height().div_ceil(parts);
    let part = |index: u32| encode(image.crop_imm(0, index * step, image.width(), step + step / OVERLAP), room);
    (0..parts).map(part).collect()
}

/// Tries PNG, then JPEG, and then ever smaller sizes, until the image takes at most `room` bytes.
fn encode(mut image: DynamicImage, room: usize) -> ImageResult<ImagePart> {
    let written = |image: &DynamicImage, format| {
        let mut bytes = Cursor::new(Vec::new());
        image.write_to(&mut bytes, format).map(|()| bytes.into_inner())
    };
    if image.width().max(image.height()) > IMAGE_PIXELS_PER_SIDE {
        image = image.thumbnail(IMAGE_PIXELS_PER_SIDE, IMAGE_PIXELS_PER_SIDE);
    }
    let mut part = ImagePart { format: "png", bytes: written(&image, ImageOutputFormat::Png)? };
    if part.bytes.len() > room {
        image = on_white(&image);
    }
    while part.bytes.len() > room {
        part = ImagePart { format: "jpeg", bytes: written(&image, ImageOutputFormat::Jpeg(JPEG_QUALITY))? };
        image = image.thumbnail(image.width() * 3 / 4, image.height() * 3 / 4);
    }
    Ok(part)
}

/// JPEG has no transparency.
fn on_white(image: &DynamicImage) -> DynamicImage {
    if !image.color().has_alpha() {
        return image.to_rgb8().into();
    }
    let mut page = RgbaImage::from_pixel(image.width(), image.height(), Rgba([u8::MAX; 4]));
    imageops::overlay(&mut page, &image.to_rgba8(), 0, 0);
    DynamicImage::from(page).to_rgb8().into()
}

#[cfg(test)]
mod tests {
    use image::{GrayImage, RgbImage};
    use proptest::prelude::RngExt;

    use super::*;

    fn png(image: impl Into<DynamicImage>) -> Vec<u8> {
        let mut bytes = Cursor::new(Vec::new());
        image.into().write_to(&mut bytes, ImageOutputFormat::Png).unwrap();
        bytes.into_inner()
    }

    fn sizes(parts: &Result<Vec<ImagePart>, String>) -> Vec<(u32, u32)> {
        parts.iter().flatten().filter_map(|part| Picture::of(&part.bytes)).map(|it| (it.width, it.height)).collect()
    }

    #[test]
    fn a_tall_screenshot_goes_in_parts_of_nearly_its_own_width() {
        let tall = [png(GrayImage::new(1280, 7900))];
        let parts = sizes(&fit(&tall, 10)[0]);
        assert!(parts.len() == 4 && parts.iter().all(|&(width, height)| width > 1250 && height <= 2000), "{parts:?}");
        assert_eq!(sizes(&fit(&tall, 1)[0]), [(324, 2000)]);
    }

    #[test]
    fn ten_heavy_images_share_one_budget() {
        let mut noise = vec![0_u8; 700 * 700 * 3];
        crate::testing::random().fill(&mut noise[..]);
        let images = vec![png(RgbImage::from_raw(700, 700, noise).unwrap()); 10];
        let parts: Vec<_> = fit(&images, 10).into_iter().flat_map(Result::unwrap).collect();
        let sent: usize = parts.iter().map(|part| part.bytes.len()).sum();
        assert!(
            images.concat().len() as u64 > ALL_IMAGES_BYTES && parts.len() == 10 && sent as u64 <= ALL_IMAGES_BYTES
        );
    }
}
