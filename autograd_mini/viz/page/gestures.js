// Drag, pinch and the wheel on the picture, and pointing on the map.

const pointIn = (svg, { clientX, clientY }) =>
  new DOMPoint(clientX, clientY).matrixTransform(svg.getScreenCTM().inverse());

function listenToGestures(svg, map, camera) {
  const pointers = new Map();
  svg.addEventListener("pointerdown", (event) => {
    svg.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, event);
  });
  svg.addEventListener("lostpointercapture", (event) => pointers.delete(event.pointerId));
  svg.addEventListener("pointermove", (event) => {
    const before = pointers.get(event.pointerId);
    if (!before) return;
    const other = [...pointers.values()].find((pointer) => pointer !== before);
    pointers.set(event.pointerId, event);
    if (other) {
      const apart = ({ clientX, clientY }) => Math.max(1, Math.hypot(clientX - other.clientX, clientY - other.clientY));
      return camera.zoom(apart(event) / apart(before), pointIn(svg, other));
    }
    const [from, to] = [pointIn(svg, before), pointIn(svg, event)];
    camera.lookAt({ x: camera.view.x + from.x - to.x, y: camera.view.y + from.y - to.y });
  });
  const turnWheel = (event) => {
    if (window !== window.top && !event.ctrlKey) return; // In a notebook the wheel scrolls the notebook.
    event.preventDefault();
    camera.zoom(Math.exp(-event.deltaY / 400), pointIn(svg, event));
  };
  svg.addEventListener("wheel", turnWheel, { passive: false });
  for (const type of ["pointerdown", "pointermove"]) {
    map.addEventListener(type, (event) => event.buttons && camera.lookAt(pointIn(map, event)));
  }
}
