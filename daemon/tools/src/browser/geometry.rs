//! Points and rectangles, in CSS pixels.

/// The size of a tab's visible area.
#[derive(Clone, Copy)]
pub struct Viewport {
    pub width: u32,
    pub height: u32,
}

/// A place, measured from the top left.
#[derive(Clone, Copy, PartialEq)]
pub struct Point {
    pub x: f64,
    pub y: f64,
}

impl Point {
    /// Returns the corners of a quad in the protocol's order, which is clockwise from the top left.
    pub fn corners(quad: &[f64; 8]) -> [Self; 4] {
        std::array::from_fn(|corner| Self {
            x: quad[2 * corner],
            y: quad[2 * corner + 1],
        })
    }

    /// Returns the point that is reached after `step` of `steps` equal steps towards `goal`.
    pub fn towards(self, goal: Self, step: u8, steps: u8) -> Self {
        let between = |from: f64, to: f64| from + (to - from) * f64::from(step) / f64::from(steps);
        Self {
            x: between(self.x, goal.x),
            y: between(self.y, goal.y),
        }
    }
}

/// An upright rectangle.
#[derive(Clone, Copy)]
pub struct Bounds {
    pub left: f64,
    pub right: f64,
    pub top: f64,
    pub bottom: f64,
}

impl Bounds {
    /// Returns the smallest rectangle that holds all of `points`.
    pub fn around(points: &[Point]) -> Self {
        let xs = || points.iter().map(|point| point.x);
        let ys = || points.iter().map(|point| point.y);
        Self {
            left: xs().fold(f64::MAX, f64::min),
            right: xs().fold(f64::MIN, f64::max),
            top: ys().fold(f64::MAX, f64::min),
            bottom: ys().fold(f64::MIN, f64::max),
        }
    }

    /// Returns the middle of the part that is in the viewport, if any part is.
    pub fn visible_middle(self, viewport: Viewport) -> Option<Point> {
        let middle = |from: f64, to: f64, size: u32| {
            let from = from.max(0.0);
            let to = to.min(size.into());
            (from < to).then_some(from.midpoint(to))
        };
        Some(Point {
            x: middle(self.left, self.right, viewport.width)?,
            y: middle(self.top, self.bottom, viewport.height)?,
        })
    }
}
