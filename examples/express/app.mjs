import express from "express";
import pg from "pg";
import { recorder } from "settle-client/reads";

const db = new pg.Pool({ connectionString: process.env.DATABASE_URL });

// Ordinary code, which knows nothing of Settle.
async function loadTeamPage(id) {
  const { rows: [team] } = await db.query("select name, private from team where id = $1", [id]);
  if (!team) return null;
  if (team.private) return { name: team.name };
  const { rows: members } = await db.query("select name from member where team_id = $1 order by name", [id]);
  return { name: team.name, members: members.map(member => member.name) };
}

const app = express();
const record = recorder(pg);
app.get("/team/:id", async (req, res) => res.json(await record(() => loadTeamPage(req.params.id))));
app.listen(process.env.PORT ?? 3000, "127.0.0.1", () => console.log("listening"));
