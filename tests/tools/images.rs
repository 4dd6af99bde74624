use std::io::Cursor;

use base64::prelude::{BASE64_STANDARD, Engine};
use image::{ImageFormat, RgbImage};

use crate::support::*;

fn picture(width: u32, height: u32, format: ImageFormat) -> Vec<u8> {
    let mut bytes = Vec::new();
    RgbImage::from_pixel(width, height, [200, 0, 0].into())
        .write_to(&mut Cursor::new(&mut bytes), format)
        .unwrap();
    bytes
}

#[test]
fn an_image_reaches_the_model_on_every_wire_and_after_a_restart() {
    for wire in Wire::ALL {
        let (world, png) = (World::on(wire), picture(4, 3, ImageFormat::Png));
        world.write("a.png", &png);
        world.write("b.txt", "text");
        let reads = Reply::call("read", json!({ "path": "a.png" }))
            .and_call("read", json!({ "path": "b.txt" }));
        world.model.replies(reads).says("red").says("still red");

        world.run(&[], "look").ok();
        world.kill_daemon();
        world.run(&["--continue"], "again").ok();

        for request in &world.model.requests()[1..] {
            assert_eq!(
                request.images(),
                [("image/png", &*BASE64_STANDARD.encode(&png))],
                "{wire:?}"
            );
            assert_eq!(request.results(), ["[an image of 4x3 pixels]", "1\ttext\n"]);
        }
    }
}

#[test]
fn a_model_that_refuses_images_goes_on_without() {
    let world = World::on(Wire::Chat);
    world.write("a.png", picture(4, 3, ImageFormat::Png));
    world.model.calls("read", json!({ "path": "a.png" }));
    world
        .model
        .replies(Reply::failure(400, "messages[3].content must be a string"))
        .runs("true")
        .says("blind");

    let ran = world.run(&["--yolo"], "look").exits(0);

    assert_has(ran.stderr, "refused an image");
    let counts: Vec<_> = world
        .model
        .requests()
        .iter()
        .map(|it| it.images().len())
        .collect();
    assert_eq!(counts, [0, 1, 0, 0]);
    assert_has(
        &world.model.last_request().results()[0],
        "this model does not take it",
    );
}

#[test]
fn images_are_made_to_fit_and_a_damaged_one_is_refused() {
    let world = World::new();
    world.write("wide.png", picture(4000, 10, ImageFormat::Png));
    world.write("no-ending", picture(5, 5, ImageFormat::Gif));
    world.write("cut.png", &picture(50, 50, ImageFormat::Png)[..60]);
    let read = |path: &str| {
        world
            .wstack(&[
                "tool",
                "call",
                "read",
                "--json",
                "--input",
                &json!({ "path": path }).to_string(),
            ])
            .json()
    };

    let wide = read("wide.png");
    assert_eq!(
        wide["content"],
        "[an image of 4000x10 pixels, shown at 2000x5]"
    );
    let sent = image::load_from_memory(
        &BASE64_STANDARD
            .decode(text(&wide["images"][0]["data"]))
            .unwrap(),
    )
    .unwrap();
    assert_eq!(
        (sent.width(), sent.to_rgb8()[(9, 2)].0),
        (2000, [200, 0, 0])
    );
    assert_eq!(read("no-ending")["images"][0]["mediaType"], "image/png");
    world
        .tool("read", json!({ "path": "cut.png" }))
        .fails(1, "the image cannot be read");
}

#[test]
fn old_images_leave_the_request_several_at_a_time() {
    let world = World::new();
    for width in 1..=14 {
        world.write(&format!("{width}.png"), picture(width, 1, ImageFormat::Png));
        world
            .model
            .calls("read", json!({ "path": format!("{width}.png") }));
    }
    world.model.says("ok");

    world.run(&[], "look").ok();

    let counts: Vec<_> = world
        .model
        .requests()
        .iter()
        .map(|it| it.images().len())
        .collect();
    assert_eq!(counts[11..], [11, 12, 4, 5]);
}
