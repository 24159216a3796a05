"""A generated Shopify export, from `init` to a list over HTTP."""

import zipfile

import pandas as pd


def write_export(shop, folder):
    """Returns the SKUs that are sold out, which are the best sellers."""
    events, items = shop["events"].to_pandas(), shop["items"].to_pandas().set_index("item_id")
    sold = items.loc[events.item_id]
    order = events.groupby(["user_id", "timestamp"], sort=False).ngroup()
    orders = pd.DataFrame(
        {
            "Name": "#" + (1001 + order).astype(str),
            "Email": events.user_id.str.lower() + "@example.invalid",
            "Financial Status": pd.Series("paid", events.index).mask(order.duplicated()),
            "Created at": pd.to_datetime(events.timestamp).dt.strftime("%F %T +0000"),
            "Lineitem quantity": 1,
            "Lineitem name": sold.title.to_numpy(),
            "Lineitem price": "9.50",
            "Lineitem sku": events.item_id,
            "Cancelled at": None,
        }
    )
    with zipfile.ZipFile(folder / "orders_export.zip", "w") as archive:
        for number, part in enumerate((orders[:5000], orders[5000:]), 1):
            archive.writestr(f"orders_export_{number}.csv", part.to_csv(index=False))
    sold_out = events.item_id.value_counts().index[:10]
    products = {
        "Handle": items.index.str.lower(),
        "Title": items.title,
        "Vendor": items.brand,
        "Option1 Value": "Default Title",
        "Variant SKU": items.index,
        "Variant Inventory Tracker": "shopify",
        "Variant Inventory Qty": 5 * ~items.index.isin(sold_out),
        "Variant Inventory Policy": "deny",
        "Variant Price": "9.50",
        "Status": "active",
    }
    pd.DataFrame(products).to_csv(folder / "products_export.csv", index=False)
    return set(sold_out)


def test_an_export_is_served_with_no_setting_and_without_what_is_sold_out(
    shop, tmp_path, command, serving
):
    sold_out = write_export(shop, tmp_path)
    files = "--events", "orders_export.zip", "--items", "products_export.csv"
    command("init", "shop", *files, cwd=tmp_path)
    command("run", "-C", tmp_path / "shop")
    with serving("fairsid", "serve", "-C", tmp_path / "shop") as client:
        request = {"user_id": "u0007@example.invalid", "k": 100, "titles": True}
        own, popular = (client.post("/recommend", json=r).json() for r in (request, {"k": 100}))
    titles = dict(
        zip(*shop["items"].select(["item_id", "title"]).to_pydict().values(), strict=True)
    )
    assert (own["fallback"], len(own["items"])) == (None, 100)
    assert all(item["title"] == titles[item["item_id"]] for item in own["items"])
    assert not sold_out & {item["item_id"] for item in own["items"] + popular["items"]}
